"""Entry point of the effect analysis: a fast check, followed by the full analysis if it fails.

The fast check accepts a function that names no mutable object, and so cannot modify any. Importing
the full analysis takes 6 ms, a tenth of a small job's time, and most reducers pass the check.
"""

import builtins
from collections.abc import Iterable
from opcode import opmap
from types import FunctionType, MethodType, NoneType
from typing import Any

from mrfast.compiler.analysis.effects.value_classes import find_value_classes
from mrfast.compiler.errors import raise_if_fatal
from mrfast.compiler.library import get_dictionary
from mrfast.errors import Diagnostic
from mrfast.process_state.code_objects import walk_code

_PURE_BUILTINS = """abs all any bool dict divmod enumerate filter float int len list map max min
next range reversed round set sorted str sum tuple zip"""
# str.format is excluded, since its template can name any attribute.
_ALLOWED_NAMES = frozenset(_PURE_BUILTINS.split()).union(
    name
    for cls in (str, list, dict, set)
    for name in vars(cls)
    if not name.startswith(("_", "format"))
)
_CONSTANT_CLASSES = NoneType, bool, int, float, str, bytes
_ESCAPING_OPNAMES = "STORE_GLOBAL DELETE_GLOBAL STORE_ATTR DELETE_ATTR IMPORT_NAME LOAD_BUILD_CLASS"
_ESCAPING_OPCODES = frozenset(opmap[name] for name in _ESCAPING_OPNAMES.split())


def find_possible_effect(
    function: object, producers: Iterable[object] = (), results: dict[Any, object] | None = None
) -> Diagnostic | None:
    """Return None if calling `function(key, values)` provably has no persistent side effect.

    `producers` are the functions and classes that may have built the key and the values. `results`
    maps library functions to the objects that they return during the call. The `reason` of the
    result continues a sentence whose subject is the function.
    """
    try:
        value_classes = find_value_classes([function, *producers])
        if not value_classes and is_self_contained(function):
            return None
    except Exception as error:  # a metaclass can run the job's code, which may raise
        raise_if_fatal(error)
        return Diagnostic("", 0, f"could not be analyzed: {error!r}")
    from mrfast.compiler.analysis.effects.analysis import analyze_function

    return analyze_function(function, value_classes, results or {})


def is_self_contained(function: object) -> bool:
    """Whether `function` and its callees use only arguments, constants and pure builtins."""
    if type(function) is not MethodType:
        return _check_function(function, set(), set())
    receiver = function.__self__
    namespaces = get_dictionary(receiver), *map(vars, type(receiver).__mro__[:-1])
    members = {name: member for element in namespaces for name, member in element.items()}
    special = (name for name in members if name.startswith("__") and callable(members[name]))
    if issubclass(type(receiver), type) or set(special) - {"__init__", "__annotate_func__"}:
        return False
    return _check_function(function.__func__, set(members), set())


def _check_function(function: object, attribute_names: set[str], visited: set[int]) -> bool:
    """Check `function`. `attribute_names` are the attributes of `self`, which outlives the call."""
    if type(function) is not FunctionType:
        return type(function) in _CONSTANT_CLASSES
    if id(function) in visited:
        return True
    visited.add(id(function))
    codes = list(walk_code(function.__code__))
    names = {name for code in codes for name in code.co_names}
    if function.__closure__ or function.__kwdefaults__ or vars(function) or names & attribute_names:
        return False
    if any(_ESCAPING_OPCODES.intersection(code.co_code[::2]) for code in codes):
        return False
    global_names = names & function.__globals__.keys()
    if not names - global_names <= _ALLOWED_NAMES or any(name[:2] == "__" for name in names):
        return False
    used = [*map(function.__globals__.get, global_names), *(function.__defaults__ or ())]
    # A builtin that a job has replaced with Python code is checked as a helper.
    used += (element for name in names if type(element := vars(builtins).get(name)) is FunctionType)
    return all(_check_function(element, attribute_names, visited) for element in used)
