"""Finds the AST of a function object.

A file can change after its import, so the AST is accepted only if it compiles to the function's
code object.
"""

import __future__

import ast
import linecache
import warnings
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType

from mrfast.compiler.errors import Unsupported

Definition = ast.FunctionDef | ast.Lambda


def find_definition(function: FunctionType) -> Definition:
    code, text = function.__code__, _read_source(function)
    definition = _find_node(code, text)
    if definition is None:
        cause = "has changed since it was imported" if text else "cannot be found"
        raise Unsupported(f"the source of {code.co_name} {cause}")
    return definition


def parse_module(function: FunctionType) -> ast.Module:
    """Return the AST of the module of `function`, for which find_definition() has succeeded."""
    return _parse_source(_read_source(function), _get_future_flags(function.__code__))[0]


def _read_source(function: FunctionType) -> str:
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


def _get_future_flags(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


@cache
def _find_node(code: CodeType, text: str) -> Definition | None:
    flags = _get_future_flags(code)
    try:
        with warnings.catch_warnings(action="ignore"):
            module, codes = _parse_source(text, flags)
            statements = [node for node in module.body if _contains_line(node, code.co_firstlineno)]
            # A notebook compiles each statement alone, which can produce different bytecode.
            if code not in codes and code not in _compile_module(ast.Module(statements, []), flags):
                return None
    except (SyntaxError, ValueError, RecursionError):
        return None
    candidates = [node for statement in statements for node in _find_candidates(statement, code)]
    # Among nested lambdas, the innermost one that contains all of `code` is the last candidate.
    return candidates[-1] if len(candidates) == 1 or (_has_columns(code) and candidates) else None


@cache
def _parse_source(text: str, flags: int) -> tuple[ast.Module, list[CodeType]]:
    module = ast.parse(text)
    return module, _compile_module(module, flags)


def _compile_module(module: ast.Module, flags: int) -> list[CodeType]:
    codes = [compile(module, "", "exec", flags, dont_inherit=True)]
    for code in codes:
        codes += (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return codes


def _get_first_line(node: ast.stmt | ast.expr) -> int:
    return min([node.lineno, *(item.lineno for item in getattr(node, "decorator_list", ()))])


def _contains_line(node: ast.stmt | ast.expr, line: int) -> bool:
    return _get_first_line(node) <= line <= (node.end_lineno or line)


def _has_columns(code: CodeType) -> bool:
    return any(end for *_, end in code.co_positions())


def _find_candidates(node: ast.AST, code: CodeType) -> Iterator[Definition]:
    if isinstance(node, ast.stmt | ast.expr) and not _contains_line(node, code.co_firstlineno):
        return
    if (
        isinstance(node, ast.FunctionDef | ast.Lambda)
        and _get_first_line(node) == code.co_firstlineno
    ):
        if isinstance(node, ast.Lambda):
            if code.co_name == "<lambda>" and _contains_code(node.body, code):
                yield node
        elif node.name == code.co_name:
            yield node
            return
    for child in ast.iter_child_nodes(node):
        yield from _find_candidates(child, code)


def _contains_code(body: ast.expr, code: CodeType) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return all(
        start <= (line, column) and (end_line, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    )
