"""The work of the tools write_file, edit_file, move_file and delete_file."""
