"""Whole-process benchmarks of mrfast and its peers: `python -m bench --help`."""
