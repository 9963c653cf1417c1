"""Rejects two errors in a job before it starts: a wrong signature and a misspelled name.

A job whose reducer is called `reduce` would otherwise run without a reducer, and appear to succeed.
"""

from collections.abc import Collection, Iterable, Iterator
from types import CodeType, FunctionType

from mrfast.errors import UsageError

_PARAMETERS = {
    "mapper": ("key", "value"),
    "batch_mapper": ("batch",),
    "combiner": ("key", "values"),
    "reducer": ("key", "values"),
    "partitioner": ("key", "n"),
}
# This difflib ratio matches `redcuer` to `reducer`, but not `reducer_old` or `mapping` to any name.
_MIN_SIMILARITY = 0.8


def check_signature(name: str, function: object) -> None:
    """Check the signature of `function`, if it is a function or method.

    Other callables may have no signature.
    """
    underlying = getattr(function, "__func__", function)
    if not isinstance(underlying, FunctionType):
        return
    expected = ("self",) * (underlying is not function) + _PARAMETERS.get(name, ())
    if underlying.__code__.co_argcount == len(expected):
        return
    import inspect

    signature = inspect.signature(underlying, follow_wrapped=False)
    try:
        signature.bind(*expected)
    except TypeError:
        hint = "; for text, they are the line's byte offset and the line" * (name == "mapper")
        raise UsageError(
            f"{name} takes ({', '.join(signature.parameters)}), but must take"
            f" ({', '.join(expected)}){hint}"
        ) from None


def check_spelling(
    defined: Iterable[str], known: Collection[str], present: Collection[str], code: list[CodeType]
) -> None:
    """Reject a `defined` name that no `code` uses and that resembles an absent `known` name."""
    prefixes = tuple(name[:3] for name in known if name not in present)
    candidates = [
        name for name in defined if name not in known and name.lower().startswith(prefixes)
    ]
    if not candidates:
        return
    import difflib

    used = {name for item in code for name in _iter_loaded_names(item)}
    for name in candidates:
        normalized = "mapper" if name.lower() == "map" else name.lower()
        matches = difflib.get_close_matches(normalized, known, cutoff=_MIN_SIMILARITY)
        if matches and matches[0] not in present and name not in used:
            suggestions = " or ".join(repr(match) for match in matches if match not in present)
            raise UsageError(
                f"{name!r} is unused; rename it to {suggestions}, or to '_{name}' if it is not"
                " part of the job"
            )


def _iter_loaded_names(code: CodeType) -> Iterator[object]:
    import dis

    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _iter_loaded_names(instruction.argval)
        elif instruction.opname.startswith("LOAD_") and isinstance(instruction.argval, str):
            yield instruction.argval
