"""Folders of outputs: their listing, the copies among them, and the `pick` command's work."""
