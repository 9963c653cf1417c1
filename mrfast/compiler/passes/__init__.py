"""Transformations of a lowered program."""
