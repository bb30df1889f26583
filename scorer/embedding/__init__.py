"""From images to features, with the cache and the store."""
