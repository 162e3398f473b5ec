"""`python -m locum.server` is the `locum` command."""

from locum.server.cli import main

main()
