"""Reading tables, and saving fits."""
