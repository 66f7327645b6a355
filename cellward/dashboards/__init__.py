"""The analyst's dashboard."""
