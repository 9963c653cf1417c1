"""Compiles a job's Python functions to programs for the VM in csrc/vm/.

compiled.py is the entry point. program.py lowers a function to the IR of ir/, with the rules in
lowering/ and intrinsics/. analysis/ proves properties of the result, passes/ transforms it, and
codegen/ assembles the VM's instructions.

A record that reaches unsupported code falls back: the VM discards its output, and CPython runs the
record from the start. Compiled code therefore has no side effect that it cannot undo.
"""
