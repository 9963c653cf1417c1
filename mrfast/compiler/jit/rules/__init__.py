"""Inline code for arithmetic, comparisons, indexing, iteration and yields.

A rule computes what CPython computes, or fails a guard before it has any side effect. An
instruction without a rule becomes a call of the VM's handler.
"""

from mrfast.compiler.jit.rules import (  # noqa: F401 (they register their rules)
    comparisons,
    decimals,
    iteration,
    numbers,
    output,
    sequences,
    strings,
    sums,
)
