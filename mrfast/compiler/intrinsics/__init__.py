"""Lowering rules for library functions. lowering/registry.py imports each module on demand."""
