"""Safe writes, tensor files, SQLite, and text as people type it."""
