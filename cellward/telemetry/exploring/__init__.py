"""Summaries of telemetry whose size does not grow with the number of rows."""
