"""From a table and a formula, or from arrays, to checked rows and an encoder for new rows."""
