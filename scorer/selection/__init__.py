"""Turns verdicts into the images that are kept. Every interface selects through this folder."""
