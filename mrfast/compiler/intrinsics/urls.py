"""Intrinsics for urllib.parse. A URL that Python versions parse differently goes to CPython."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib import parse

from mrfast.compiler.ir.operands import (
    BoundMethod,
    Constant,
    InlinedFunction,
    Operand,
    Register,
    VirtualObject,
)
from mrfast.compiler.lowering import operators
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.inlining import inline_replacement
from mrfast.compiler.lowering.registry import register_intrinsic

# Matches printable ASCII URLs with no scheme or http(s), no brackets in the host and no `;params`.
_START = r"(?:(https?)://([\w.:@-]*)(?![^/?#])|(?!//|[^/?#]*:))([!\"$-:<->@-~]*)"
_END = r"(?:\?([!\"$-~]*))?(?:#([!-~]*))?"


def _split_url(
    text: Any, simple_url: re.Pattern[str], original: Callable[[Any], Any]
) -> tuple[Any, ...]:
    match = simple_url.fullmatch(text) if type(text) is str else None
    return match.groups("") if match else tuple(original(text))


def _wrap_cpython_function(builder: Lowering, function: Callable[..., Any]) -> InlinedFunction:
    return InlinedFunction(
        lambda arguments, _: builder.emit_or_call_cpython(
            "", function, builder.to_register(arguments[0])
        )
    )


class _Url(VirtualObject):
    """A parsed URL. Its fields are native; any other use calls `function` in CPython."""

    def __init__(
        self,
        function: Any,
        fields: tuple[str, ...],
        simple_url: str,
        builder: Lowering,
        text: Operand,
    ) -> None:
        self._builder = builder
        self._fields = fields
        self._text = builder.to_snapshot_register(text)
        self._original = _wrap_cpython_function(builder, function)
        pattern = Constant(re.compile(simple_url, re.ASCII))
        parts = builder.lower_call(Constant(_split_url), self._text, pattern, self._original)
        self._parts = builder.to_snapshot_register(parts)

    def load_attribute(self, name: str) -> Operand:
        if name not in self._fields:
            return operators.lower_attribute(self._builder, self.to_register(), name)
        return operators.lower_subscript(
            self._builder, self._parts, Constant(self._fields.index(name))
        )

    def load_method(self, name: str) -> Operand:
        return BoundMethod(self.to_register(), name)

    def to_register(self) -> Register:
        return self._builder.to_register(self._builder.lower_call(self._original, self._text))


def _unquote_text(text: Any, original: Callable[[Any], Any]) -> Any:
    return text if type(text) is str and "%" not in text else original(text)


def _parse_qsl(query: Any, original: Callable[[Any], Any]) -> Any:
    if type(query) is not str or "%" in query:
        return original(query)
    pairs = []
    for field in query.replace("+", " ").split("&"):
        name, _, value = field.partition("=")
        if value:
            pairs.append((name, value))
    return pairs


def _parse_qs(query: Any, parse_qsl: Callable[[Any], Any]) -> Any:
    values_by_name: dict[Any, list[Any]] = {}
    for name, value in _parse_qsl(query, parse_qsl):
        values_by_name.setdefault(name, []).append(value)
    return values_by_name


def _inline_with_original(
    function: Callable[..., Any], original: Any, builder: Lowering, text: Operand
) -> Operand:
    return inline_replacement(function, builder, text, _wrap_cpython_function(builder, original))


_RULES: dict[str, Callable[..., Operand]] = {
    "urlparse": partial(_Url, parse.urlparse, parse.ParseResult._fields, f"{_START}(){_END}"),
    "urlsplit": partial(_Url, parse.urlsplit, parse.SplitResult._fields, f"{_START}{_END}"),
    "unquote": partial(_inline_with_original, _unquote_text, parse.unquote),
    "parse_qsl": partial(_inline_with_original, _parse_qsl, parse.parse_qsl),
    "parse_qs": partial(_inline_with_original, _parse_qs, parse.parse_qsl),
}
for _name, _rule in _RULES.items():
    register_intrinsic(f"urllib.parse.{_name}", "text, /")(_rule)
