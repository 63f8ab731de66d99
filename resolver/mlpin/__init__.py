"""Locks that run, and true warnings, for the torch and Hugging Face stack."""
