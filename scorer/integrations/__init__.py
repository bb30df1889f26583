"""Runs the scorer inside other libraries."""
