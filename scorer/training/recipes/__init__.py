"""The ways to fit a head."""
