"""The command line: one file per command, each a thin layer on the server's own code."""
