"""From people's tables and databases to images, ratings, pairs and splits."""
