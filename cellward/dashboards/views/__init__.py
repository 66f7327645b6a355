"""One module for each page. Its `show(workspace)` is listed in `app.PAGES`."""
