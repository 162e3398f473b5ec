"""The operating system: files, programs and child processes."""
