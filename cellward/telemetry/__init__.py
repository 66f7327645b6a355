"""From files of KPIs to clean rows and windows per subscriber."""
