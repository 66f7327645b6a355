"""The store over HTTP, for the dashboard."""
