"""Distinguishes fixed seeds from volatile ones, which derive from the clock, the pid or the OS.

If each task ran the module-level code, as under mrjob, a volatile seed would give each its own
stream. The analysis is a backward slice by name over the user's source files.
"""

import ast
import linecache
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from mrfast.process_state.module_files import is_library_path

_VOLATILE_FUNCTIONS = frozenset(
    """SystemRandom getpid getrandom monotonic monotonic_ns now perf_counter perf_counter_ns
    randbelow randbits time time_ns today token_bytes token_hex urandom utcnow uuid1
    uuid4""".split()  # noqa: SIM905
)
# These functions are volatile unless the generator has a fixed seed.
_DRAW_FUNCTIONS = frozenset(("getrandbits", "randint", "random", "randrange"))
# All tasks of a run are assumed to see the same date.
_DATE_ATTRIBUTES = frozenset(("date", "day", "month", "toordinal", "year"))


def get_identifier(node: ast.AST) -> str:
    """Return the last name of `a` or `a.b`, or "" for another expression."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


class SeedOrigins:
    """The definitions in the files at `paths`, and in the user's modules that those import."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.trees: dict[str, ast.Module] = {}  # keyed by path
        self._definitions: dict[str, list[ast.AST]] = defaultdict(list)
        self._aliases: dict[str, str] = {}
        pending = list(paths)
        for path in pending:  # the list grows during the loop
            if path not in self.trees and not is_library_path(path):
                self.trees[path] = ast.Module([], [])
                linecache.checkcache(path)
                with suppress(SyntaxError, ValueError):  # the file has been edited
                    self.trees[path] = ast.parse("".join(linecache.getlines(path)))
                for node in ast.walk(self.trees[path]):
                    self._add_definitions(node)
                    pending += _list_imported_paths(node)

    def _add_definitions(self, node: ast.AST) -> None:
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for item in target.elts if isinstance(target, ast.Tuple) else [target]:
                    self._definitions[get_identifier(item)] += filter(None, [node.value])
        elif isinstance(node, ast.FunctionDef):
            returns = (item for item in ast.walk(node) if isinstance(item, ast.Return))
            self._definitions[node.name] += returns
            for parameter, default in zip(
                node.args.args[::-1], node.args.defaults[::-1], strict=False
            ):
                self._definitions[parameter.arg].append(default)
        elif isinstance(node, ast.alias) and node.asname:
            self._aliases[node.asname] = node.name
            self._definitions[node.asname].append(ast.Name(node.name))

    def list_calls(self, path: str, line_number: int | None = None) -> Iterator[ast.Call]:
        for node in ast.walk(self.trees[path]) if path in self.trees else ():
            if isinstance(node, ast.Call) and (
                line_number is None or node.lineno <= line_number <= (node.end_lineno or 0)
            ):
                yield node

    def is_volatile(
        self, expressions: Iterable[ast.AST], seed: object = None, *, counts_draws: bool = False
    ) -> bool:
        """Whether `expressions` depend on a volatile source.

        `seed` is their value, if known. If `seed` equals a literal, an argument or an environment
        variable, a volatile default was not used.
        """
        functions = _VOLATILE_FUNCTIONS | _DRAW_FUNCTIONS if counts_draws else _VOLATILE_FUNCTIONS
        nodes = list(self._slice_backward(expressions))
        if isinstance(seed, int | float | str):
            literals = [node.value for node in nodes if isinstance(node, ast.Constant)]
            arguments = [argument.rpartition("=")[2] for argument in sys.argv]
            if seed in literals or str(seed) in (*os.environ.values(), *arguments):
                return False
        names = (get_identifier(node.func) for node in nodes if isinstance(node, ast.Call))
        return any(self._aliases.get(name, name) in functions for name in names)

    def _slice_backward(self, expressions: Iterable[ast.AST]) -> Iterator[ast.AST]:
        pending, visited_names = list(expressions), {""}
        for node in pending:  # the list grows during the loop
            if _is_date(node):
                continue
            yield node
            pending += ast.iter_child_nodes(node)
            if (name := get_identifier(node)) not in visited_names:
                visited_names.add(name)
                pending += self._definitions.get(name, ())


def list_arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _is_date(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr == "strftime":
            return not re.search("%[MSTXcfs]", ast.unparse(node))
        return node.func.attr == "today" and get_identifier(node.func.value) == "date"
    return isinstance(node, ast.Attribute) and node.attr in _DATE_ATTRIBUTES


def _list_imported_paths(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        package = getattr(node, "module", None)
        names = [f"{package}.{alias.name}" if package else alias.name for alias in node.names]
        for name in (package or "", *names):
            path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(path, str) and path.endswith(".py"):
                yield path
