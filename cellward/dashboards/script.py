"""Streamlit runs this file again for every click."""

from cellward.dashboards.app import main

main()
