"""Runs the effect analysis of a reducer to its fixed point."""

from collections.abc import Hashable, Sequence
from types import CodeType
from typing import Any

from mrfast.compiler.analysis.effects import operators
from mrfast.compiler.analysis.effects.bytecode import AbstractInterpreter
from mrfast.compiler.analysis.effects.calls import CallDispatcher
from mrfast.compiler.analysis.effects.frames import DecodedBytecode, Frame
from mrfast.compiler.analysis.effects.heap import ProofFailure
from mrfast.compiler.analysis.effects.values import ITEMS, Arguments, Local, Shared, Values, to_set
from mrfast.compiler.errors import raise_if_fatal
from mrfast.errors import Diagnostic
from mrfast.process_state.module_files import is_library_path

# Containers in a key or value are distinguished down to this depth.
VALUE_DEPTH = 3


def analyze_function(
    function: object, value_classes: Sequence[type], results: dict[Any, object]
) -> Diagnostic | None:
    """Return the path, the line and the reason of the first possible persistent side effect."""
    analysis = _Analysis(value_classes, results)
    try:
        analysis.run(function)
    except ProofFailure as error:
        return Diagnostic(*analysis.get_user_line(), str(error))
    except Exception as error:  # a job's objects can break any assumption; there is then no proof
        if not isinstance(error, RecursionError):
            raise_if_fatal(error)
        return Diagnostic(*analysis.get_user_line(), f"could not be analyzed: {error!r}")
    return None


class _Analysis(CallDispatcher):
    def __init__(self, value_classes: Sequence[type], results: dict[Any, object]) -> None:
        super().__init__(value_classes, results)
        self._frames: dict[Hashable, Frame] = {}
        self._decoded_bytecode: dict[CodeType, DecodedBytecode] = {}
        self._call_stack: list[Frame] = []
        self._raised = self.create_local(None, [self.create_local(None, [], "exception")], "raised")

    def run(self, function: object) -> None:
        key, values = self._create_shuffled_values("key"), self._create_shuffled_values("value")
        arguments = Arguments([key, to_set(self.create_local(None, values, "values"))])
        version = -1
        while version != self.version:
            version = self.version
            self.pass_number += 1
            for value in key | values:  # unpickling a value may run code of its class
                operators.call_special_methods(self, value, ["__setstate__", "__del__"], values)
            operators.read_recursively(
                self, self.call_values(to_set(self.get_shared_value(function)), arguments)
            )

    def _create_shuffled_values(self, role: str) -> Values:
        levels = [self.allocate_local(None, (role, depth)) for depth in range(VALUE_DEPTH)]
        for level, inner in zip(levels, [*levels[1:], levels[-1]], strict=True):
            level.is_shuffled = True
            self.write_field(level, ITEMS, [inner])
        return to_set(levels[0])

    def run_function(self, function: Shared | Local, arguments: Arguments) -> Values:
        sites = self.site, self.call_site
        if (frame := self._frames.get((function, self.call_site))) is None:
            frame = self._frames[function, self.call_site] = Frame(self, function)
        has_new_arguments = frame.bind_arguments(self, arguments)
        is_current = frame.pass_number == self.pass_number and not has_new_arguments
        if not is_current and frame not in self._call_stack:
            frame.pass_number = self.pass_number
            if frame.code not in self._decoded_bytecode:
                self._decoded_bytecode[frame.code] = DecodedBytecode(frame.code)
            interpreter = AbstractInterpreter(
                self, frame, self._decoded_bytecode[frame.code], self._raised
            )
            # The frame stays on the stack after an exception, for get_user_line().
            self._call_stack.append(frame)
            interpreter.run()
            self._call_stack.pop()
            self.site, self.call_site = sites
        return to_set(frame.generator) if frame.generator else frozenset(frame.results)

    def get_user_line(self) -> tuple[str, int]:
        """Return the path and the line of the innermost frame of the user's code."""
        frames = self._call_stack[:1]
        for frame in self._call_stack:
            path = frame.code.co_filename
            if path == frames[0].code.co_filename or (
                not is_library_path(path) and path != "<string>"
            ):
                frames.append(frame)
        return (frames[-1].code.co_filename, frames[-1].line) if frames else ("", 0)
