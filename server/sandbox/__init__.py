"""Runs an agent's shell commands, confined to its folder.

Start with `Shell` in shell.py. For each command, planning.py makes a `SandboxPlan` from the masks, the repositories,
the system's files and the conversation's scratch folder. bubblewrap.py or seatbelt.py enforces that plan, once
self_test.py has shown that it does so on this machine.
"""
