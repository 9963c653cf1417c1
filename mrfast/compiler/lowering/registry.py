"""The registries of lowering rules and intrinsics, whose modules are imported on first use."""

import ast
import importlib
from collections.abc import Callable
from typing import Any, TypeVar

from mrfast.compiler.ir.operands import Operand
from mrfast.compiler.library import split_names

Rule = TypeVar("Rule", bound=Callable[..., Any])

# These tables are filled by register_rule() and register_intrinsic(), by AST node type and by
# function name.
RULES: dict[type, Callable[..., Any]] = {}
INTRINSICS: dict[str, tuple[str, Callable[..., Operand]]] = {}

# The modules that are imported on first use, by AST node type, function name or package name.
LAZY_MODULES: dict[object, str] = {
    ast.Match: "lowering.pattern_matching",
    ast.With: "lowering.cleanup",
    "heapq": "intrinsics.heaps",
    "io.StringIO": "intrinsics.string_io",
    "urllib": "intrinsics.urls",
    **dict.fromkeys(split_names("getattr hasattr super"), "lowering.objects"),
    **dict.fromkeys(
        split_names(".most_common .sort heapq.nlargest heapq.nsmallest operator.itemgetter sorted"),
        "intrinsics.sorting",
    ),
    **dict.fromkeys(
        split_names("enumerate filter iter itertools map reversed zip"), "intrinsics.iterators"
    ),
    **dict.fromkeys(
        (
            "bisect",
            "csv.DictReader",
            "itertools.accumulate",
            "itertools.groupby",
            "itertools.zip_longest",
            "re.sub_with_function",
            "statistics.median",
        ),
        "intrinsics.inlined_library",
    ),
}


def _import_rules(key: object) -> None:
    if key in LAZY_MODULES:
        importlib.import_module(f"mrfast.compiler.{LAZY_MODULES[key]}")


def find_rule(node_type: type) -> Callable[..., Any] | None:
    if node_type not in RULES:
        _import_rules(node_type)
    return RULES.get(node_type)


def find_intrinsic(name: str) -> tuple[str, Callable[..., Operand]] | None:
    if name not in INTRINSICS:
        _import_rules(name if name in LAZY_MODULES else name.partition(".")[0])
    return INTRINSICS.get(name)


def register_rule(*node_types: type) -> Callable[[Rule], Rule]:
    def add_to_registry(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(node_types, function))
        return function

    return add_to_registry


def register_intrinsic(name: str, parameters: str) -> Callable[[Rule], Rule]:
    """Lower calls of `name` with the decorated function, which gets an operand per parameter."""

    def add_to_registry(function: Rule) -> Rule:
        INTRINSICS[name] = parameters, function
        return function

    return add_to_registry
