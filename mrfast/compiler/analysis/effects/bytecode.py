"""The effect of each opcode of CPython 3.11 and later on abstract values.

Most handlers take their operand count from `dis.stack_effect`, so they apply to every version.
"""

import dis
import importlib.util
import sys
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any

from mrfast.compiler.analysis.effects import operators
from mrfast.compiler.analysis.effects.attributes import load_attribute, store_attribute
from mrfast.compiler.analysis.effects.catalog import can_import
from mrfast.compiler.analysis.effects.frames import DEFAULTS
from mrfast.compiler.analysis.effects.heap import ProofFailure
from mrfast.compiler.analysis.effects.operators import load_items
from mrfast.compiler.analysis.effects.stack_machine import (
    NULL,
    UNEXPECTED_BYTECODE,
    StackMachine,
    register_handler,
)
from mrfast.compiler.analysis.effects.values import (
    ITEMS,
    NO_VALUES,
    ONLY_IMMUTABLE,
    Arguments,
    Local,
    Values,
    get_constants,
    outlives_call,
    to_set,
    union_values,
)


class AbstractInterpreter(StackMachine):
    @register_handler(
        "PRECALL RESUME NOP NOT_TAKEN EXTENDED_ARG COPY_FREE_VARS DELETE_FAST RERAISE"
    )
    def _skip_instruction(self) -> None:
        """Handle an opcode that has no effect on abstract values.

        Before 3.12, stack_effect() attributes to PRECALL the operands that CALL pops here.
        """

    @register_handler(
        "POP_TOP POP_ITER END_FOR POP_EXCEPT MATCH_MAPPING MATCH_SEQUENCE GET_LEN"
        " WITH_EXCEPT_START JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT"
        " POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_JUMP_FORWARD_IF_NONE POP_JUMP_BACKWARD_IF_NONE"
        " POP_JUMP_FORWARD_IF_NOT_NONE POP_JUMP_BACKWARD_IF_NOT_NONE"
    )
    def _resize_stack(self) -> None:
        if self._instruction.opname == "WITH_EXCEPT_START":  # calls `__exit__`
            depth = 5 if "LOAD_SPECIAL" in dis.opmap else 4
            self._heap.call_values(self._stack[-depth], Arguments(unpacked=self._stack[-1]))
        self._pop_slots(max(0, -self._effect))
        self._stack += [ONLY_IMMUTABLE] * self._effect

    @register_handler(
        "POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE POP_JUMP_FORWARD_IF_TRUE POP_JUMP_FORWARD_IF_FALSE"
        " POP_JUMP_BACKWARD_IF_TRUE POP_JUMP_BACKWARD_IF_FALSE JUMP_IF_TRUE_OR_POP"
        " JUMP_IF_FALSE_OR_POP TO_BOOL UNARY_NOT"
    )
    def _evaluate_truth(self) -> None:
        operators.evaluate_truth(self._heap, self._pop_operand())
        self._stack += [ONLY_IMMUTABLE] * (self._effect + 1)

    @register_handler("PUSH_NULL")
    def _push_null(self) -> None:
        self._push_values(NULL)

    @register_handler("RETURN_GENERATOR")
    def _start_generator(self) -> None:
        self._push_values(ONLY_IMMUTABLE)

    @register_handler("COPY")
    def _copy_stack_item(self) -> None:
        self._push_values(self._stack[-self._argument])

    @register_handler("SWAP")
    def _swap_stack_items(self) -> None:
        stack, index = self._stack, -self._argument
        stack[-1], stack[index] = stack[index], stack[-1]

    @register_handler("LOAD_CONST LOAD_SMALL_INT")
    def _load_constant(self) -> None:
        self._push_constant(self._instruction.argval)

    @register_handler("LOAD_COMMON_CONSTANT LOAD_ASSERTION_ERROR")
    def _load_common_constant(self) -> None:
        constants = getattr(dis, "_common_constants", [AssertionError])
        self._push_constant(constants[self._argument])

    @register_handler(
        "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_AND_CLEAR LOAD_FAST_BORROW LOAD_CLOSURE STORE_FAST"
        " LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW STORE_FAST_LOAD_FAST"
        " STORE_FAST_STORE_FAST"
    )
    def _access_variables(self) -> None:
        names = self._instruction.argval
        actions = [
            word for word in self._instruction.opname.split("_") if word in ("LOAD", "STORE")
        ]
        for action, name in zip(actions, [names] if isinstance(names, str) else names, strict=True):
            if action == "LOAD":
                self._push_values(self._variables.get(name, NO_VALUES))
            else:
                self._variables[name] = self._pop_operand()

    @register_handler("MAKE_CELL")
    def _make_cell(self) -> None:
        name = self._instruction.argval
        cell = self._heap.create_local(None, self._variables.get(name, NO_VALUES))
        self._heap.add_values(self._frame.cells.setdefault(name, set()), [cell])

    @register_handler("LOAD_DEREF")
    def _load_cell(self) -> None:
        self._push_values(self._frame.read_cell(self._heap, self._instruction.argval))

    @register_handler("STORE_DEREF DELETE_DEREF")
    def _store_cell(self) -> None:
        name, values = self._instruction.argval, union_values(self._pop_values(-self._effect))
        for cell in self._frame.cells.get(name, ()):
            if outlives_call(cell) or not isinstance(cell, Local):
                raise ProofFailure(f"assigns the nonlocal variable {name}")
            self._heap.write_field(cell, ITEMS, values)

    @register_handler("LOAD_GLOBAL")
    def _load_global(self) -> None:
        name, namespace = self._instruction.argval, self._frame.globals
        if name not in namespace:
            builtins = namespace.get("__builtins__", sys.modules["builtins"])
            namespace = builtins if isinstance(builtins, dict) else vars(builtins)
        values = (
            to_set(self._heap.get_shared_value(namespace[name])) if name in namespace else NO_VALUES
        )
        slots = [values, *[NULL] * (self._effect - 1)]
        self._stack += slots if sys.version_info >= (3, 13) else slots[::-1]

    @register_handler("STORE_GLOBAL DELETE_GLOBAL")
    def _store_global(self) -> None:
        raise ProofFailure(f"assigns the global variable {self._instruction.argval}")

    @register_handler("LOAD_ATTR LOAD_METHOD LOAD_SPECIAL")
    def _load_attribute(self) -> None:
        instruction, slot_count = self._instruction, self._effect + 1
        name = instruction.argrepr if instruction.opname == "LOAD_SPECIAL" else instruction.argval
        owners = self._pop_operand()
        self._push_values(
            load_attribute(self._heap, owners, name, is_called=slot_count > 1), slot_count
        )

    @register_handler("LOAD_SUPER_ATTR")
    def _load_inherited_attribute(self) -> None:
        function, classes, receivers = self._pop_values(3)
        proxies = self._heap.call_values(function, Arguments([classes, receivers]))
        self._push_values(
            load_attribute(self._heap, proxies, self._instruction.argval), self._effect + 3
        )

    @register_handler("STORE_ATTR DELETE_ATTR")
    def _store_attribute(self) -> None:
        *values, targets = self._pop_values(-self._effect)
        store_attribute(self._heap, targets, self._instruction.argval, union_values(values))

    @register_handler("BINARY_OP BINARY_SUBSCR")
    def _apply_binary_operator(self) -> None:
        left, right = self._pop_values(2)
        symbol = self._instruction.argrepr or "[]"
        if symbol == "[]":
            self._push_values(operators.load_subscript(self._heap, left, right))
        else:
            self._push_values(operators.apply_operator(self._heap, symbol, left, right))

    @register_handler("UNARY_NEGATIVE UNARY_POSITIVE UNARY_INVERT COMPARE_OP")
    def _apply_operator(self) -> None:
        """Apply an operator to its operands. The result of comparing arrays is an array."""
        operands = union_values(self._pop_operands())
        self._push_values(operators.apply_operator(self._heap, "", operands, NO_VALUES))

    @register_handler(
        "CONTAINS_OP FORMAT_VALUE FORMAT_SIMPLE FORMAT_WITH_SPEC CONVERT_VALUE BUILD_STRING"
    )
    def _compute_immutable_result(self) -> None:
        operators.read_recursively(self._heap, union_values(self._pop_operands()))
        self._push_values(ONLY_IMMUTABLE)

    @register_handler("IS_OP")
    def _compare_identity(self) -> None:
        self._stack[-2:] = [ONLY_IMMUTABLE]

    @register_handler("CHECK_EXC_MATCH")
    def _match_exception(self) -> None:
        self._stack[-1] = ONLY_IMMUTABLE

    @register_handler("BINARY_SLICE")
    def _load_slice(self) -> None:
        containers, *bounds = self._pop_values(3)
        operators.read_recursively(self._heap, union_values(bounds))
        self._push_values(operators.load_slice(self._heap, containers))

    @register_handler("STORE_SUBSCR DELETE_SUBSCR")
    def _store_subscript(self) -> None:
        *values, containers, keys = self._pop_values(-self._effect)
        operators.store_subscript(self._heap, containers, keys, union_values(values))

    @register_handler("STORE_SLICE")
    def _store_slice(self) -> None:
        values, containers, *bounds = self._pop_values(4)
        keys = to_set(self._heap.create_local(slice, union_values(bounds)))
        operators.store_subscript(self._heap, containers, keys, values)

    @register_handler("BUILD_TUPLE")
    def _build_tuple(self) -> None:
        self._push_values(to_set(self._heap.create_tuple(self._pop_operands())))

    @register_handler("BUILD_LIST BUILD_SET BUILD_SLICE")
    def _build_collection(self) -> None:
        cls = {"BUILD_LIST": list, "BUILD_SET": set, "BUILD_SLICE": slice}[self._instruction.opname]
        items = union_values(self._pop_operands())
        if cls is set:
            operators.read_recursively(self._heap, items)
        self._push_values(to_set(self._heap.create_local(cls, items)))

    @register_handler("BUILD_MAP BUILD_CONST_KEY_MAP")
    def _build_dict(self) -> None:
        operands, created = self._pop_operands(), to_set(self._heap.allocate_local(dict))
        keys, values = operands[::2], operands[1::2]
        if self._instruction.opname == "BUILD_CONST_KEY_MAP":
            *values, constant = operands
            keys = [
                to_set(self._heap.get_shared_value(key)) for key in _get_constant(constant, tuple)
            ]
        for key, value in zip(keys, values, strict=True):
            operators.store_subscript(self._heap, created, key, value)
        self._push_values(created)

    @register_handler("LIST_APPEND SET_ADD MAP_ADD LIST_EXTEND SET_UPDATE DICT_UPDATE DICT_MERGE")
    def _add_to_collection(self) -> None:
        opname, items = self._instruction.opname, union_values(self._pop_values(-self._effect))
        if not opname.startswith("LIST"):
            operators.read_recursively(self._heap, items)
        if not opname.endswith(("_APPEND", "_ADD")):
            items = load_items(self._heap, items)
        for collection in self._stack[-self._argument]:
            if isinstance(collection, Local):
                self._heap.write_field(collection, ITEMS, items)

    @register_handler("LIST_TO_TUPLE CALL_INTRINSIC_1")
    def _call_intrinsic(self) -> None:
        name = self._instruction.argrepr
        if name == "INTRINSIC_UNARY_POSITIVE":
            self._apply_operator()
        elif name not in ("", "INTRINSIC_LIST_TO_TUPLE", "INTRINSIC_STOPITERATION_ERROR"):
            raise ProofFailure(f"uses {name}, which cannot be analyzed")

    @register_handler("UNPACK_SEQUENCE")
    def _unpack_sequence(self) -> None:
        self._stack += operators.unpack_sequence(self._heap, self._pop_operand(), self._argument)[
            ::-1
        ]

    @register_handler("UNPACK_EX")
    def _unpack_starred_targets(self) -> None:
        items = load_items(self._heap, self._pop_operand())
        after_count, before_count = divmod(self._argument, 256)
        starred = to_set(self._heap.create_local(list, items))
        self._stack += [*[items] * after_count, starred, *[items] * before_count]

    @register_handler("GET_ITER GET_YIELD_FROM_ITER")
    def _get_iterator(self) -> None:
        """The abstract value of an iterable also represents its iterator."""
        self._push_values(self._pop_operand(), self._effect + 1)

    def _load_next_item(self) -> Values:
        return load_items(self._heap, self._stack[-2 if self._stack[-1] == NULL else -1])

    @register_handler("FOR_ITER")
    def _advance_iterator(self) -> None:
        self._push_values(self._load_next_item())

    @register_handler("SEND")
    def _advance_subgenerator(self) -> None:
        self._pop_operand()
        self._push_values(self._load_next_item())

    @register_handler("END_SEND")
    def _end_subgenerator(self) -> None:
        self._push_values(self._pop_slots(1 - self._effect)[-1])

    @register_handler("CLEANUP_THROW")
    def _catch_stop_iteration(self) -> None:
        self._pop_slots(-self._effect)

    @register_handler("YIELD_VALUE")
    def _yield_value(self) -> None:
        self._heap.add_values(self._frame.results, self._pop_operand())
        self._push_values(self._frame.read_generator(self._heap))

    @register_handler("RETURN_VALUE RETURN_CONST")
    def _return_value(self) -> None:
        if self._instruction.opname == "RETURN_CONST":
            self._push_constant(self._instruction.argval)
        self._heap.add_values(self._frame.results, self._pop_operand())

    @register_handler("RAISE_VARARGS")
    def _raise_exception(self) -> None:
        exceptions = union_values(self._pop_values(self._argument))
        classes = frozenset(
            element for element in exceptions if get_constants(to_set(element), type)
        )
        instances = exceptions - classes | self._heap.call_values(classes, Arguments())
        self._heap.write_field(self._raised, ITEMS, instances)

    @register_handler("PUSH_EXC_INFO")
    def _push_exception_state(self) -> None:
        self._stack.insert(-1, ONLY_IMMUTABLE)

    @register_handler("BEFORE_WITH")
    def _enter_context(self) -> None:
        managers = self._pop_operand()
        self._push_values(load_attribute(self._heap, managers, "__exit__", is_called=True))
        enter = load_attribute(self._heap, managers, "__enter__", is_called=True)
        self._push_values(self._heap.call_values(enter, Arguments()))

    @register_handler("MATCH_KEYS")
    def _match_keys(self) -> None:
        self._push_values(
            to_set(self._heap.create_local(tuple, load_items(self._heap, self._stack[-2])))
        )

    @register_handler("MATCH_CLASS")
    def _match_class(self) -> None:
        subjects, classes, keywords = self._pop_values(3)
        names = list(_get_constant(keywords, tuple))
        captured = [subjects] if self._argument else []
        if self._argument:
            declared = load_attribute(self._heap, classes, "__match_args__")
            names += [name for element in get_constants(declared, tuple) or () for name in element]
        captured += (load_attribute(self._heap, subjects, name) for name in names)
        self._push_values(to_set(self._heap.create_local(tuple, union_values(captured))))

    @register_handler("MAKE_FUNCTION")
    def _make_function(self) -> None:
        *attributes, constant = self._pop_operands()
        function = self._heap.allocate_local(FunctionType)
        function.code = code = _get_constant(constant, CodeType)
        function.globals = self._frame.globals
        for name in code.co_freevars:
            self._heap.write_field(function, ("cell", name), self._frame.cells.get(name, ()))
        self._add_defaults(function, attributes[: (self._argument & 0b11).bit_count()])
        self._push_values(to_set(function))

    @register_handler("SET_FUNCTION_ATTRIBUTE")
    def _set_function_attribute(self) -> None:
        attribute, functions = self._pop_values(2)
        for function in functions:
            if isinstance(function, Local) and self._argument & 0b11:
                self._add_defaults(function, [attribute])
        self._push_values(functions)

    def _add_defaults(self, function: Local, collections: Sequence[Values]) -> None:
        self._heap.write_field(
            function, DEFAULTS, load_items(self._heap, union_values(collections))
        )

    @register_handler("KW_NAMES")
    def _set_keyword_names(self) -> None:
        self._keyword_names = self._frame.code.co_consts[self._argument]

    @register_handler("CALL CALL_KW")
    def _call_function(self) -> None:
        names, self._keyword_names = self._keyword_names, ()
        if self._instruction.opname == "CALL_KW":
            names = _get_constant(self._pop_operand(), tuple)
        callees, *values = (
            element for element in self._pop_slots(self._argument + 2) if element != NULL
        )
        count = len(values) - len(names)
        arguments = Arguments(values[:count], dict(zip(names, values[count:], strict=True)))
        if not values and callees == to_set(self._heap.get_shared_value(super)):
            arguments = self._frame.get_super_arguments(self._heap)
        self._push_values(self._heap.call_values(callees, arguments))

    @register_handler("CALL_FUNCTION_EX")
    def _call_with_unpacking(self) -> None:
        callees, *collections = (
            element for element in self._pop_slots(1 - self._effect) if element != NULL
        )
        items = load_items(self._heap, union_values(collections)) | ONLY_IMMUTABLE
        self._push_values(self._heap.call_values(callees, Arguments(unpacked=items)))

    @register_handler("IMPORT_NAME")
    def _import_module(self) -> None:
        level, names = self._pop_values(2)
        name = "." * _get_constant(level, int) + self._instruction.argval
        name = importlib.util.resolve_name(name, self._frame.globals.get("__package__") or "?")
        if name not in sys.modules:
            if not can_import(name):
                raise ProofFailure(f"imports {name}, which cannot be analyzed before it is loaded")
            importlib.import_module(name)
        is_from_import = get_constants(names, tuple) is not None
        self._push_constant(sys.modules[name if is_from_import else name.partition(".")[0]])

    @register_handler("IMPORT_FROM")
    def _import_name(self) -> None:
        name = self._instruction.argval
        if not (values := load_attribute(self._heap, self._stack[-1], name)):
            raise ProofFailure(f"imports {name}, which cannot be analyzed before it is loaded")
        self._push_values(values)


def _get_constant(values: Values, cls: type) -> Any:
    constants = get_constants(values, cls)
    if constants is None or len(constants) != 1:
        raise ProofFailure(UNEXPECTED_BYTECODE)
    return constants[0]
