"""Turns people's tables and databases into images, ratings, pairs and splits."""
