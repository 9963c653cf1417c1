"""Proves that a function has no side effect that outlives a call.

A reducer with that proof can run in several tasks. The proof is a points-to analysis of bytecode,
so it needs no source and runs none of the job's code:

1. Each variable holds a set of abstract values (values.py). An object that exists before the call
   is `Shared`. An object that the call creates, or receives from the shuffle, is `Local`.
2. bytecode.py interprets each reachable Python function over those sets, once for each call site.
   attributes.py, operators.py and calls.py give Python's semantics, implicit calls included.
3. Library code is not interpreted. catalog.py lists its effects, and library_calls.py applies them.
   reflection.py has the functions that a table cannot describe, such as `getattr` and `copy`.
4. analysis.py repeats this until no set grows.

The proof fails at the first instruction that may modify a `Shared` object, or that reaches code
which is neither Python bytecode nor in the catalog. proof.py is the entry point.
"""
