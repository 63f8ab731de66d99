"""The user's own scripts and notebooks: what they import, what they reach, and which releases they run on."""
