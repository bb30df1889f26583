"""The page on which a person chooses between pairs."""
