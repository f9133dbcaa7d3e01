"""From the text of a formula and a table to a model matrix."""
