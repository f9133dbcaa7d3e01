"""What an engine returns: plain records, which know no engine."""
