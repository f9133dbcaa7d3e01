"""Maximum likelihood, and the Newton steps that other engines start from."""
