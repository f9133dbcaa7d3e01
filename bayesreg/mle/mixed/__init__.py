"""Maximum likelihood with the group-level effects integrated out."""
