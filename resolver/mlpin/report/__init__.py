"""Views of results: text, JSON, CI annotations and HTML."""
