"""Run an engine on a `Problem`, and wrap its arrays as a result."""
