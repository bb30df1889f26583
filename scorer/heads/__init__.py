"""Turns features into scores: the kinds of head, their file, and the named models."""
