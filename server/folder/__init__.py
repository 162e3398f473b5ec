"""Reads the shared folder for a sub-agent. Start with `Folder` in paths.py, which every file tool goes through.

Each entry imports only those above it:

    pages, names            the size of a result, and the lists in names.json
    content/                reads one file, as text or as an image
    matching/               compares paths with each other, and with globs
    programs                the environment of git and ripgrep
    git/                    asks git questions, safely
    hidden/                 decides which names are hidden
    paths                   the one path check
    observations            what a turn looked at, for its receipt
    search/                 the tool search_files
    review/                 the tools show_changes and show_history
    overview, attachments   what goes into a prompt
"""
