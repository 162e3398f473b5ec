"""Makes patches of recorded changes, and brings them into a folder: first a merge, then a plan, then a transaction."""
