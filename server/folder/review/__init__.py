"""The tools show_changes (changes.py) and show_history (history.py).

A `Scope` says which repository a path is in. For a diff, a `Comparison` then names the two states, and a `Diff`
gathers their patches through the path check.
"""
