"""Environments, dependency files, source and logs, read into values."""
