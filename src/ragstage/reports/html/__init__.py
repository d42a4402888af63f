"""The HTML report, and the templates and charts that the web app shares with it."""
