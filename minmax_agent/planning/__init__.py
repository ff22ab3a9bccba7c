"""One file per method of choosing actions, behind the protocols of `protocol.py`."""
