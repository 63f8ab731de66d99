"""`check`: from an environment or a project to findings and the smallest fix."""
