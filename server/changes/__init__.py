"""What agents change in a folder: edits, the diff and undo of each turn, and drafts.

Start with `Workspace`, through which a turn makes its changes, and `ConversationChanges`, which shows, applies and
undoes them. Each entry imports only those above it:

    stored/         what is kept under `state_dir`: versions of files, logs of changes, and the history
    git             runs git for ignore rules, patches and merges
    merging/        makes patches, merges changes into a folder, and writes them all or nothing
    tracking/       finds out what a command changed, and records each change
    drafts/         makes a draft's working copy
    workspace       one turn's changes
    conversation    the diff, apply, undo and forget
    edits/          the tools write_file, edit_file, move_file and delete_file
"""
