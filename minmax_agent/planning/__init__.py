"""One file or folder per method of choosing actions, behind the protocols of `protocol.py`."""
