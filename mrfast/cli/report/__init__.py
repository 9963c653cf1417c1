"""Renders a job's report as tables, recommendations and an HTML page."""
