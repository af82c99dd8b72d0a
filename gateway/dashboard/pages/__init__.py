"""One module for each page. Each lists its `PAGES`, and is found by `site`."""
