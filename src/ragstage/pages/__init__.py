"""What every page of the web app uses: responses, templates and the runs that it shows."""
