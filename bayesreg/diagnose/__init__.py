"""The checks behind a fit's verdict."""
