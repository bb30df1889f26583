"""Rankings in words and pictures."""
