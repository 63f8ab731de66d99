"""`check --fix`: the smallest edit to a user's dependency files, or else what to run or change by hand."""
