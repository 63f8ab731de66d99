"""Stack choice, closure with uv, and lock writers."""
