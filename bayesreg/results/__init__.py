"""What users get back: frozen results that know no engine."""
