"""Translates the AST of a function to IR. context.py holds the state, and registry.py the rules."""
