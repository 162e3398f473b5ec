"""The tool search_files: a glob becomes a selection, the selection becomes walks, and ripgrep runs each walk."""
