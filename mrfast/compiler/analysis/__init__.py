"""Proves properties of a job's functions from their IR, AST or bytecode, without running them."""
