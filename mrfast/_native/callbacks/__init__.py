"""The Python modules that the C++ core imports by name."""
