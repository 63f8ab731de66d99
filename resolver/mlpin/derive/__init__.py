"""Makes the derived knowledge from the wheels on an index."""
