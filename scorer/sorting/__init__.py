"""Folders of outputs: where each image came from, its copies, the picks, and comparisons."""
