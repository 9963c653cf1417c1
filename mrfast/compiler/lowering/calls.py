"""Lowers calls of the job's functions, of library functions and of methods."""

import ast
import operator
import os
import sys
import time
from collections.abc import Mapping, Sequence
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

from mrfast import context
from mrfast._native._loops import report_progress
from mrfast.compiler import library
from mrfast.compiler.errors import FallbackSite, Unsupported
from mrfast.compiler.ir.builder import Operation, chain_slow_paths
from mrfast.compiler.ir.opcodes import OPCODES, parse_signature
from mrfast.compiler.ir.operands import (
    NONE,
    BoundMethod,
    Constant,
    DictView,
    InlinedFunction,
    Label,
    Operand,
    Register,
    StarredArgument,
    VirtualNamedTuple,
    VirtualObject,
    VirtualStringIO,
    VirtualTuple,
    get_known_items,
)
from mrfast.compiler.lowering import constant_folding, operators
from mrfast.compiler.lowering.context import Lowering
from mrfast.compiler.lowering.expressions import lower_extend, lower_lookup_container
from mrfast.compiler.lowering.guards import ABSENT
from mrfast.compiler.lowering.inlining import create_inlined_function
from mrfast.compiler.lowering.iteration import (
    build_list,
    is_inlined_iterable,
    materialize_iterable,
    unpack_starred_argument,
)
from mrfast.compiler.lowering.registry import find_intrinsic, register_rule

Keywords = Mapping[str, Operand]
_LOG_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "exception": 40, "critical": 50}
# These functions exhaust their first argument before they have any other effect.
_EAGER_CONSUMERS = ("statistics.", "math.fsum", "math.prod", "dict.fromkeys")


@register_rule(ast.Call)
def _lower_call_node(builder: Lowering, node: ast.Call) -> Operand:
    function = node.func
    if isinstance(function, ast.Attribute) and not function.attr.startswith("__"):
        is_lookup = function.attr == "get"
        owner = (
            lower_lookup_container(builder, function.value)
            if is_lookup
            else builder.lower_expression(function.value)
        )
        if isinstance(owner, Constant) and not library.is_data(owner.value):
            callee = operators.lower_attribute(builder, owner, function.attr)
        elif isinstance(owner, VirtualObject):
            callee = owner.load_method(function.attr)
        elif builder.exception_handler is None or all(
            map(_is_effect_free, (*node.args, *node.keywords))
        ):
            callee = BoundMethod(builder.to_register(owner), function.attr)
        else:  # a handler could observe whether the arguments were evaluated first
            callee = operators.load_method(builder, builder.to_register(owner), function.attr)
    else:
        callee = builder.lower_expression(function)
    if _writes_message(builder, callee):
        builder.emit_known_fallback("writes a message")
        callee = InlinedFunction(partial(_omit_call, builder))

    arguments: list[Operand] = []
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            iterable = builder.lower_expression(argument.value)
            items = get_known_items(iterable)
            arguments += [StarredArgument(iterable)] if items is None else items
        elif not arguments and _get_callee_name(callee) in ("csv.reader", "csv.DictReader"):
            arguments.append(_lower_csv_lines(builder, argument))
        else:
            arguments.append(builder.lower_expression(argument))
    if any(keyword.arg is None for keyword in node.keywords):
        raise Unsupported("`**` in a call is not compiled")
    keywords = {
        str(keyword.arg): builder.lower_expression(keyword.value) for keyword in node.keywords
    }
    return lower_call(builder, callee, arguments, keywords)


def _omit_call(builder: Lowering, arguments: Sequence[Operand], keywords: Keywords) -> Operand:
    """Lower a call that returns None, and that only CPython makes."""
    builder.fallback_arguments += (*arguments, *keywords.values())
    return NONE


def _is_effect_free(node: ast.AST) -> bool:
    """Whether the argument `node` mutates nothing and raises no exception that the VM catches."""
    return isinstance(
        node.value if isinstance(node, ast.keyword) else node, ast.Name | ast.Constant
    )


def _get_callee_name(operand: Operand) -> str | None:
    return library.get_public_name(operand.value) if isinstance(operand, Constant) else None


def _lower_csv_lines(builder: Lowering, node: ast.expr) -> Operand:
    """Lower the argument of csv.reader.

    The opcode reads the argument eagerly, so the argument must not be aliased.
    """
    lines = builder.lower_expression(node)
    method = getattr(getattr(node, "func", None), "attr", None)
    is_new = isinstance(node, ast.List | ast.Tuple) or method in ("split", "splitlines")
    if is_new or type(lines) is VirtualStringIO:
        return lines
    raise Unsupported("csv.reader is compiled only for a list of lines that the call creates")


def _writes_message(builder: Lowering, callee: Operand) -> bool:
    function = callee.value if isinstance(callee, Constant) else None
    if isinstance(function, BuiltinFunctionType):
        return function is print or function.__self__ in (sys.stderr, sys.stdout)
    name = library.get_public_name(getattr(function, "__func__", function)) or ""
    is_log = name.startswith("logging.") and name.rpartition(".")[2] in _LOG_LEVELS
    return is_log and not _is_disabled_log_call(builder, function)


def _is_disabled_log_call(builder: Lowering, function: object) -> bool:
    """Whether `function` is a logging call whose level is disabled."""
    if not isinstance(function, MethodType | FunctionType) or function.__name__ not in _LOG_LEVELS:
        return False
    logger: Any = getattr(function, "__self__", None)
    if library.get_public_name(function) == f"logging.{function.__name__}":
        logger = builder.guards.read_attribute(sys.modules["logging"], "root")
    if library.get_public_name(type(logger)) not in ("logging.Logger", "logging.RootLogger"):
        return False
    return not builder.guards.add_guard(logger.isEnabledFor, _LOG_LEVELS[function.__name__])


def _require_log_handler(builder: Lowering, function: object) -> None:
    # The first call of a function such as logging.debug gives the root logger a handler.
    if isinstance(function, FunctionType):
        has_handler = builder.guards.add_guard(sys.modules["logging"].root.hasHandlers)
        builder.has_unknown_fallback_effects |= not has_handler
        builder.emit_branch(builder.load_object(has_handler), Label(), when=False)


def lower_call(
    builder: Lowering, callee: Operand, arguments: Sequence[Operand], keywords: Keywords
) -> Operand:
    if isinstance(callee, InlinedFunction):
        return callee.call(arguments, keywords)
    if isinstance(callee, BoundMethod):
        return _call_method(builder, callee.receiver, callee.name, arguments, keywords)
    if builder.mutability and type(callee) is Register:
        operands = [
            operand.iterable if isinstance(operand, StarredArgument) else operand
            for operand in arguments
        ]
        return builder.emit_or_call_cpython(
            "", operator.call, callee, *map(builder.to_register, (*operands, *keywords.values()))
        )
    if not isinstance(callee, Constant):
        raise Unsupported("the callee is not a compile-time constant")
    function: Any = callee.value
    if function is context.task and not arguments and not keywords:
        return Constant(context.current_task, is_literal=False)
    if function is context.count:
        return _call_intrinsic(builder, "mrfast.count", arguments, keywords)
    if function is report_progress and not arguments and not keywords:
        builder.emit("vm.progress")
        return NONE
    if _is_disabled_log_call(builder, function):
        _require_log_handler(builder, function)
        return _omit_call(builder, arguments, keywords)
    if (name := library.get_public_name(function)) is not None:
        return _call_library(builder, name, function, arguments, keywords)
    if library.is_named_tuple(function):
        return _create_named_tuple(builder, function, arguments, keywords)
    if isinstance(function, FunctionType):
        return _call_function(builder, function, arguments, keywords)
    if isinstance(function, type):
        from mrfast.compiler.lowering.objects import create_instance

        return create_instance(builder, function, arguments, keywords)
    return _call_wrapper(builder, function, arguments, keywords)


def _call_function(
    builder: Lowering, function: FunctionType, arguments: Sequence[Operand], keywords: Keywords
) -> Operand:
    if library.is_settings_reader(function) and not keywords:
        values = [operand.value for operand in arguments if isinstance(operand, Constant)]
        if 0 < len(values) == len(arguments) <= 2 and type(values[0]) is str:
            return builder.load_object(builder.guards.add_guard(function, *values))
    return create_inlined_function(builder, function).call(arguments, keywords)


def _call_wrapper(
    builder: Lowering, function: Any, arguments: Sequence[Operand], keywords: Keywords
) -> Operand:
    """Lower a call of a bound method, a partial, an itemgetter or a method descriptor."""
    load_object = builder.load_object
    owner = getattr(function, "__self__", None) if type(function) is not partial else None
    if type(function) is MethodType:
        if library.is_named_tuple(owner) and function.__name__ == "_make" and len(arguments) == 1:
            return _create_named_tuple(builder, owner, [StarredArgument(arguments[0])], keywords)
        return lower_call(
            builder, load_object(function.__func__), [load_object(owner), *arguments], keywords
        )
    if type(function) is partial:
        fixed = {
            name: load_object(value)
            for name, value in builder.guards.read_items(function.keywords).items()
        }
        return lower_call(
            builder,
            load_object(function.func),
            [*map(load_object, function.args), *arguments],
            {**fixed, **keywords},
        )
    if type(function) is operator.itemgetter:
        getter = _call_intrinsic(
            builder, "operator.itemgetter", [*map(load_object, function.__reduce__()[1])], {}
        )
        return lower_call(builder, getter, arguments, keywords)
    if isinstance(function, BuiltinFunctionType) and owner is not None and library.is_data(owner):
        return _call_method(builder, load_object(owner), function.__name__, arguments, keywords)
    if (
        type(function) is MethodDescriptorType
        and function.__objclass__ in library.get_tagged_types()
        and arguments
    ):
        receiver = builder.to_register(arguments[0])
        tag_table = Constant(library.build_tag_table(lambda cls: cls is function.__objclass__))
        builder.emit_branch(builder.emit("vm.test_tag", receiver, tag_table), Label(), when=False)
        return _call_method(builder, receiver, function.__name__, arguments[1:], keywords)
    name = function.__qualname__ if isinstance(function, BuiltinFunctionType) else None
    raise Unsupported(f"calls {name or 'a ' + type(function).__name__}")


def _call_intrinsic(
    builder: Lowering, name: str, arguments: Sequence[Operand], keywords: Keywords
) -> Operand:
    intrinsic = find_intrinsic(name)
    assert intrinsic is not None, name
    parameters, lower_intrinsic = intrinsic
    bound = parse_signature(parameters).bind_arguments(arguments, keywords)
    if bound is None or (
        name != "zip" and any(isinstance(operand, StarredArgument) for operand in bound)
    ):
        raise Unsupported(f"this form of {name.lstrip('.')}() is not compiled")
    return lower_intrinsic(builder, *bound)


def _call_library(
    builder: Lowering, name: str, function: Any, arguments: Sequence[Operand], keywords: Keywords
) -> Operand:
    if (intrinsic := find_intrinsic(name)) is not None:
        is_spread = any(isinstance(operand, StarredArgument) for operand in arguments)
        is_match = (
            not is_spread
            and parse_signature(intrinsic[0]).bind_arguments(arguments, keywords) is not None
        )
        if is_match or not library.is_pure(name):
            return _call_intrinsic(builder, name, arguments, keywords)
    if (
        name == "re.sub"
        and len(arguments) == 3
        and keywords.keys() <= {"flags"}
        and _is_callable(arguments[1])
    ):
        pattern, replace, text = *arguments[:2], builder.to_snapshot_register(arguments[2])
        finditer = builder.load_object(sys.modules["re"].finditer)
        return _replace_matches(
            builder, builder.lower_call(finditer, pattern, text, keywords=keywords), replace, text
        )
    if function is os.getenv:
        environment = builder.load_object(builder.guards.read_attribute(os, "environ"))
        return _call_method(builder, environment, "get", arguments, keywords)
    if not library.is_pure(name):
        raise Unsupported(f"calls {name}")
    if name == "len" and len(arguments) == 1 and isinstance(arguments[0], DictView):
        arguments = [arguments[0].mapping]
    if arguments and (
        name.startswith(_EAGER_CONSUMERS)
        or (name == "csv.reader" and type(arguments[0]) is VirtualStringIO)
    ):
        arguments = [materialize_iterable(builder, arguments[0]), *arguments[1:]]
    if result := constant_folding.fold_function_call(name, function, arguments, keywords):
        return result
    _guard_library_state(builder, name, function)
    return _call_native(builder, name, function, arguments, keywords)


def _guard_library_state(builder: Lowering, name: str, function: object) -> None:
    """Guard the process state that the native form of `name` assumes, or reads only once."""
    if name == "csv.reader":
        builder.guards.add_guard(sys.modules["_csv"].field_size_limit)
    elif name == "time.gmtime":
        # Gmtime counts leap seconds in some time zones, and tzset() replaces time.tzname.
        builder.guards.read_attribute(time, "tzname")
    elif name in ("json.dumps", "json.loads") and not _has_json_defaults(name, function):
        raise Unsupported(f"the job has changed the defaults of {name}")


def _has_json_defaults(name: str, function: Any) -> bool:
    """Whether `function` converts a sample as its native form does."""
    value, text = {"é": 1.5, "a": [1]}, '{"\\u00e9": 1.5, "a": [1]}'
    if name == "json.dumps":
        return bool(function(value) == text)
    return repr(function(text)) == repr(value)


def _is_callable(operand: Operand) -> bool:
    return isinstance(operand, InlinedFunction) or callable(getattr(operand, "value", None))


def _replace_matches(
    builder: Lowering, matches: Operand, replace: Operand, text: Operand
) -> Operand:
    return _call_intrinsic(builder, "re.sub_with_function", [matches, replace, text], {})


def _call_method(
    builder: Lowering,
    receiver: Register,
    name: str,
    arguments: Sequence[Operand],
    keywords: Keywords,
) -> Operand:
    if operators.is_settings(receiver):
        is_get_call = name == "get" and 1 <= len(arguments) <= 2 and not keywords
        if (
            not is_get_call
            or (setting := operators.look_up_setting(builder, receiver, arguments[0])) is None
        ):
            raise Unsupported("params and the environment are compiled only for constant names")
        default = (*arguments, NONE)[1]
        if isinstance(default, Constant):
            default = Constant(default.value, is_literal=False)
        return default if setting.value is ABSENT else setting
    if name in ("keys", "values", "items") and not arguments and not keywords:
        return DictView(
            builder.to_snapshot_register(builder.emit("vm.require_mapping", receiver)), name
        )
    if name in ("extend", "update") and len(arguments) == 1 and not keywords:
        lower_extend(builder, receiver, name, arguments[0])
        return NONE
    if name == "update" and keywords and not arguments:
        named = builder.to_register(_call_intrinsic(builder, "dict", (), keywords))
        is_dict = builder.lower_call(Constant(isinstance), receiver, Constant(dict))
        builder.emit_branch(builder.to_register(is_dict), Label(), when=False)
        lower_extend(builder, receiver, name, named)
        return NONE
    if name == "sub" and len(arguments) == 2 and not keywords and _is_callable(arguments[0]):
        text = builder.to_snapshot_register(arguments[1])
        with builder.enter_frame(exception_handler=None):
            matches = _call_method(builder, receiver, "finditer", [text], {})
        return _replace_matches(builder, matches, arguments[0], text)
    arguments = [receiver, *arguments]
    if find_intrinsic(f".{name}") is not None:
        return _call_intrinsic(builder, f".{name}", arguments, keywords)
    if name in library.MUTATORS:
        return _call_native(builder, f".{name}", None, arguments, keywords)
    if not isinstance(receiver, Constant):
        return _call_native(builder, f".{name}", name, arguments, keywords)
    if result := constant_folding.fold_method_call(receiver, name, arguments[1:], keywords):
        return result
    qualified_name = f"{library.get_public_name(type(receiver.value))}.{name}"
    return _call_native(
        builder,
        qualified_name if qualified_name in OPCODES else f".{name}",
        name,
        arguments,
        keywords,
    )


def _call_native(
    builder: Lowering, name: str, fallback: Any, arguments: Sequence[Operand], keywords: Keywords
) -> Register:
    """Emit the overloads of `name`, then a CPython call of the function or method `fallback`."""
    if any(isinstance(argument, StarredArgument) for argument in arguments):
        return _call_with_starred_argument(builder, fallback, arguments, keywords)
    opcodes = OPCODES.get(name, ())
    iterable_indexes = {
        index for opcode in opcodes for index in parse_signature(opcode.parameters).iterable_indexes
    }
    values = [
        materialize_iterable(builder, operand, is_always_materialized=True)
        if index in iterable_indexes
        else builder.to_register(operand)
        for index, operand in enumerate(arguments)
    ]
    named = {keyword: builder.to_register(operand) for keyword, operand in keywords.items()}
    out = Register()
    out.is_single_use = True
    alternatives = [
        Operation(opcode, out, [*map(builder.to_register, bound)], builder.exception_handler)
        for opcode in opcodes
        if (bound := parse_signature(opcode.parameters).bind_arguments(values, named)) is not None
    ]
    if fallback is not None:
        if not alternatives:
            builder.cpython_calls.append(FallbackSite(*builder.source_location, name))
        alternatives.append(
            builder.create_cpython_call(fallback, [*values, *named.values()], out, tuple(named))
        )
    if not alternatives:
        raise Unsupported(f"this form of {name.lstrip('.')}() is not compiled")
    return builder.add_operation(chain_slow_paths(alternatives)).out


def _call_with_starred_argument(
    builder: Lowering, function: Any, arguments: Sequence[Operand], keywords: Keywords
) -> Register:
    *fixed, last = arguments
    if function is None or keywords or not isinstance(last, StarredArgument):
        raise Unsupported("`*` in this call is not compiled")

    def call_with_starred_argument(first: tuple[object, ...], rest: Any) -> object:
        if isinstance(function, str):
            return (
                NotImplemented
                if isinstance(first[0], type)
                else getattr(first[0], function)(*first[1:], *rest)
            )
        return function(*first, *rest)

    rest = (
        build_list(builder, last.iterable)
        if is_inlined_iterable(last.iterable)
        else materialize_iterable(builder, last.iterable)
    )
    return builder.emit_or_call_cpython(
        "", call_with_starred_argument, builder.to_register(VirtualTuple(fixed)), rest
    )


def _create_named_tuple(
    builder: Lowering, cls: Any, arguments: Sequence[Operand], keywords: Keywords
) -> VirtualNamedTuple:
    if arguments and isinstance(last := arguments[-1], StarredArgument) and not keywords:
        arguments = [
            *arguments[:-1],
            *unpack_starred_argument(builder, last, len(cls._fields) - len(arguments) + 1),
        ]
    items = parse_signature(", ".join(cls._fields)).bind_arguments(arguments, keywords)
    if items is None:
        raise Unsupported(f"this form of {cls.__name__}() is not compiled")
    return VirtualNamedTuple(cls, [builder.to_snapshot_register(item) for item in items])
