"""What each release provides, what it needs from others, and where the two do not meet."""
