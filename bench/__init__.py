"""Kiln's evidence: `python3 -m bench --help`."""
