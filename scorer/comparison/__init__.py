"""Pairs the images of folders, and says which folder is better."""
