"""What agents change in a folder: edits, the diff and undo of each turn, and drafts."""
