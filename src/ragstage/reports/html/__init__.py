"""The HTML report, and the templates and charts that the web app shares with it."""

from ragstage.reports.html.report import render_report, report_from_store, with_shown_details

__all__ = ["render_report", "report_from_store", "with_shown_details"]
