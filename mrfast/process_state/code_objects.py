"""Traverses nested code objects."""

from collections.abc import Iterator
from types import CodeType


def walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code of the functions and classes that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)
