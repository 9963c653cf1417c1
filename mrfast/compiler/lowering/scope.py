"""The symbol table of a function, and the local variables of one inlined call."""

import ast
from functools import cache
from types import FunctionType

from mrfast.compiler.ir.builder import UnbindLocals
from mrfast.compiler.ir.operands import Operand, Register

Position = tuple[int, int]
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_SCOPE_NODES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_SIMPLE_STATEMENTS = (
    ast.Assign,
    ast.AugAssign,
    ast.AnnAssign,
    ast.FunctionDef,
    ast.Import,
    ast.ImportFrom,
)


def get_position(node: ast.AST) -> Position:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


class SymbolTable:
    """Records where a function or comprehension binds and reads each name."""

    def __init__(self, node: ast.FunctionDef | ast.Lambda | Comprehension) -> None:
        self.binding_counts: dict[str, int] = {}
        # The last binding inside a loop, branch or expression.
        self.last_nested_binding: dict[str, Position] = {}
        self.walrus_targets: set[str] = set()
        # The number of `except ... as` bindings of each name.
        self.exception_binding_counts: dict[str, int] = {}
        self.nonlocal_names: set[str] = set()  # the names declared global or nonlocal
        self.global_names: set[str] = set()
        # The names that are read other than by `in`, a subscript or get().
        self.escaping_names: set[str] = set()
        self.is_generator = False
        self.has_closures = False
        self.return_count = 0
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            for parameter in ast.iter_child_nodes(node.args):
                if isinstance(parameter, ast.arg):
                    self._add_binding(parameter.arg, parameter, is_nested=False)
            for statement in node.body if isinstance(node.body, list) else [node.body]:
                self._visit_node(
                    statement,
                    is_nested=not isinstance(statement, _SIMPLE_STATEMENTS),
                    is_same_scope=True,
                )
        else:
            for clause in node.generators:
                self._visit_node(clause.target, is_nested=True, is_same_scope=True)
        for name in self.nonlocal_names:
            self.binding_counts.pop(name, None)

    def _add_binding(self, name: str, node: ast.AST, is_nested: bool) -> None:
        self.binding_counts[name] = self.binding_counts.get(name, 0) + 1
        if is_nested:
            self.last_nested_binding[name] = max(
                get_position(node), self.last_nested_binding.get(name, (0, 0))
            )

    def _visit_node(self, node: ast.AST, is_nested: bool, is_same_scope: bool) -> None:
        """Record the names in `node`.

        `is_same_scope` is false inside a nested scope, where only the reads are recorded.
        """
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Load):
                self.escaping_names.add(node.id)
            elif is_same_scope:
                self._add_binding(node.id, node, is_nested)
            return
        if is_same_scope and not isinstance(node, ast.Constant | ast.Call | ast.Attribute):
            self._record_node(node, is_nested)
        is_same_scope = is_same_scope and not isinstance(node, _SCOPE_NODES)
        container = _find_lookup_container(node)
        for child in ast.iter_child_nodes(node):
            if child is not container:
                is_target = isinstance(node, ast.comprehension) and child is node.target
                self._visit_node(
                    child,
                    is_nested or isinstance(node, ast.NamedExpr),
                    is_same_scope and not is_target,
                )

    def _record_node(self, node: ast.AST, is_nested: bool) -> None:
        self.is_generator |= isinstance(node, ast.Yield | ast.YieldFrom)
        self.has_closures |= isinstance(node, (*_SCOPE_NODES, ast.GeneratorExp))
        self.return_count += isinstance(node, ast.Return)
        if isinstance(node, ast.Global | ast.Nonlocal):
            self.nonlocal_names.update(node.names)
            self.global_names.update(node.names if isinstance(node, ast.Global) else ())
        elif isinstance(node, ast.NamedExpr):
            self.walrus_targets.add(node.target.id)
        elif isinstance(node, ast.alias):
            self._add_binding(node.asname or node.name.partition(".")[0], node, is_nested)
        elif isinstance(name := getattr(node, "name", None) or getattr(node, "rest", None), str):
            self._add_binding(name, node, is_nested)
            if isinstance(node, ast.ExceptHandler):
                self.exception_binding_counts[name] = self.exception_binding_counts.get(name, 0) + 1


def _find_lookup_container(node: ast.AST) -> ast.AST | None:
    """Return the node of `name` if `node` is `x in name`, `name[x]` or `name.get`."""
    child = None
    if isinstance(node, ast.Compare) and isinstance(node.ops[-1], ast.In | ast.NotIn):
        child = node.comparators[-1]
    elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Load):
        child = node.value if getattr(node, "attr", "get") == "get" else None
    return child if isinstance(child, ast.Name) else None


get_symbol_table = cache(SymbolTable)


class Scope:
    """The locals of one inlined call.

    A local is in `known_values` while its value is one known operand, and in `variables` otherwise.
    """

    def __init__(self, names: SymbolTable, parent: "Scope | None", function: FunctionType) -> None:
        self.names = names
        self.parent = parent
        self.function = function  # supplies the globals and cells
        self.is_comprehension = False
        self.known_values: dict[str, Operand] = {}
        # Operands that no register can hold, each with its bit in `IrBuilder.bound_mask`.
        self.virtual_values: dict[str, tuple[int, Operand]] = {}
        self.variables: dict[str, Register] = {}
        self.unbind_node = UnbindLocals()

    def find_owner(self, name: str) -> "Scope | None":
        scope: Scope | None = self
        while scope is not None and name not in scope.names.binding_counts:
            scope = None if name in scope.names.global_names else scope.parent
        return scope

    def is_final_binding(self, name: str, node: ast.AST) -> bool:
        """Whether `name` is reassigned only in straight-line code after the binding `node`."""
        last = self.names.last_nested_binding.get(name)
        return last is None or last < get_position(node)
