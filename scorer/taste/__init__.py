"""One person's taste, learned from a few picks as a correction to any generic head."""

from .taste import Report, Taste

__all__ = ["Report", "Taste"]
