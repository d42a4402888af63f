"""The web app: it guards access, registers the pages that features offer, and shows runs."""
