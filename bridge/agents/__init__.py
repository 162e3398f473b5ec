"""From the user's config to an agent that can be started.

The way leads from a `ConfiguredAgent` (configured.py) to an `Agent`, whose program the registry has chosen
(registry.py, inspection.py), to a `Launch` for one folder and level of access (launch.py).
"""
