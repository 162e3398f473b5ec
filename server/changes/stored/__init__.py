"""What is kept of a conversation's changes under `state_dir`. `Storage` in storage.py names every file."""
