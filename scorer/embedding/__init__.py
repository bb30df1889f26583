"""Turns images into features, with the cache and the store."""
