"""Charts, tables and the HTML page. Everything is returned as bytes, by file name."""
