"""The scorer inside other libraries."""
