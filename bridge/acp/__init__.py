"""The Agent Client Protocol. Every ACP name and message shape is in this package.

Start with `Session` in session.py. It runs in a process from pool.py, whose `Connection` speaks through jsonrpc.py.
"""
