"""`lock`: from what the user asks for to a lock on disk."""
