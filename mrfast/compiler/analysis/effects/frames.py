"""The abstract frame of a Python function, and its decoded bytecode."""

import dis
from collections.abc import Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from mrfast.compiler.analysis.effects.heap import Heap
from mrfast.compiler.analysis.effects.values import (
    ITEMS,
    NO_VALUES,
    Arguments,
    Local,
    Shared,
    Value,
    Values,
    to_set,
    union_values,
)

# The field of a Local function that holds its default arguments.
DEFAULTS = ("defaults",)
_FLAGS = {name: flag for flag, name in dis.COMPILER_FLAG_NAMES.items()}


class ExceptionHandler(NamedTuple):
    target: int
    depth: int  # the stack depth that the handler restores
    pushes_offset: bool


class DecodedBytecode:
    """The instructions of a code object. Jump targets and handlers are by instruction index."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self.instructions = list(bytecode)
        self.indexes = {element.offset: index for index, element in enumerate(self.instructions)}
        self.lines = [
            (element.positions and element.positions.lineno) or code.co_firstlineno
            for element in self.instructions
        ]
        self.handlers = {
            self.indexes[offset]: ExceptionHandler(self.indexes[entry.target], *entry[3:])
            for entry in bytecode.exception_entries  # type: ignore[attr-defined]
            for offset in range(entry.start, entry.end)
            if offset in self.indexes
        }
        jumps = (element for element in self.instructions if element.opcode in dis.hasjrel)
        self.jump_targets = {self.indexes[jump.argval] for jump in jumps}


class Frame:
    """All calls of one function from one call site."""

    def __init__(self, heap: Heap, function: Shared | Local) -> None:
        self._function = function
        self.parameters: dict[str, set[Value]] = {}
        self.cells: dict[str, set[Value]] = {}
        self.results: set[Value] = set()  # the values returned or yielded
        self.pass_number = 0  # the last pass that interpreted the frame
        self.generator: Local | None = None
        if isinstance(function, Shared):
            concrete: FunctionType = function.objects[0]
            self.code: CodeType = concrete.__code__
            self.globals: dict[str, Any] = concrete.__globals__
            cells = zip(self.code.co_freevars, concrete.__closure__ or (), strict=True)
            self.cells = {name: {heap.get_shared_value(cell)} for name, cell in cells}
        else:
            assert function.code is not None
            self.code, self.globals = function.code, function.globals
        self.line = self.code.co_firstlineno
        if self.code.co_flags & _FLAGS["GENERATOR"]:
            self.generator = heap.allocate_local(None, function)
            self.generator.is_iterator = True
            self.generator.fields[("yielded",)] = self.results

    def bind_arguments(self, heap: Heap, arguments: Arguments) -> bool:
        """Bind `arguments` to the parameters. Return whether any parameter has gained a value."""
        code, function = self.code, self._function
        named_count = code.co_argcount + code.co_kwonlyargcount
        names, variadic = code.co_varnames[:named_count], list(code.co_varnames[named_count:])
        bound = dict(zip(names[: code.co_argcount], arguments.positional, strict=False))
        keywords = dict(arguments.keywords)
        for name in names:
            if name not in bound:
                passed = keywords.pop(name, None)
                bound[name] = (
                    arguments.unpacked | self._get_default(heap, name) if passed is None else passed
                )
        if code.co_flags & _FLAGS["VARARGS"]:
            extra = union_values((*arguments.positional[code.co_argcount :], arguments.unpacked))
            bound[variadic.pop(0)] = to_set(heap.create_local(tuple, extra, (function, "args")))
        if code.co_flags & _FLAGS["VARKEYWORDS"]:
            extra = union_values((*keywords.values(), arguments.unpacked))
            bound[variadic.pop(0)] = to_set(heap.create_local(dict, extra, (function, "kwargs")))
        version = heap.version
        for name, values in bound.items():
            heap.add_values(self.parameters.setdefault(name, set()), values)
        if isinstance(function, Local):
            for name in code.co_freevars:
                heap.add_values(
                    self.cells.setdefault(name, set()), heap.read_fields(function, [("cell", name)])
                )
        return heap.version != version

    def _get_default(self, heap: Heap, name: str) -> Values:
        if isinstance(self._function, Local):
            return heap.read_fields(self._function, [DEFAULTS])
        function = self._function.objects[0]
        names: Sequence[str] = self.code.co_varnames[: self.code.co_argcount]
        defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
        defaults |= function.__kwdefaults__ or {}
        return to_set(heap.get_shared_value(defaults[name])) if name in defaults else NO_VALUES

    def read_cell(self, heap: Heap, name: str) -> Values:
        return union_values(_read_cell(heap, cell) for cell in self.cells.get(name, ()))

    def read_generator(self, heap: Heap) -> Values:
        """Return the values that `send` may pass to this generator."""
        return heap.read_fields(self.generator, [ITEMS]) if self.generator else NO_VALUES

    def get_super_arguments(self, heap: Heap) -> Arguments:
        """Return the implicit arguments of `super()`."""
        receivers = self.parameters.get(self.code.co_varnames[0], ())
        return Arguments([self.read_cell(heap, "__class__"), frozenset(receivers)])


def _read_cell(heap: Heap, cell: Value) -> Values:
    if isinstance(cell, Local):
        return heap.read_fields(cell, [ITEMS])
    assert isinstance(cell, Shared) and cell.cls is CellType
    try:
        return to_set(heap.get_shared_value(cell.objects[0].cell_contents))
    except ValueError:  # the cell is empty
        return NO_VALUES
