"""The rule model, the knowledge loader and verdicts."""
