"""A reader for each format of dependency file. Each has the form `read(draft, path, text)`."""
