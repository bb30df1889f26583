"""One person's taste, learned from a few picks. It turns any head into another head."""
