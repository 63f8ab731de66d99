"""From the errors in a log to their causes."""
