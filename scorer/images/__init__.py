"""Turns whatever a caller passes into the pixels that a person would see."""
