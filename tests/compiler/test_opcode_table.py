"""The declarations of the opcode table in csrc/vm, against what the operations do."""

import os

from mrfast._native import _core, _loops
from mrfast.compiler import library
from mrfast.compiler.compiled import CompiledFunction
from mrfast.compiler.ir import types
from mrfast.compiler.ir.opcodes import OPCODE_TABLE, OPCODES
from tests.compiler.differential import MEMORY, execute_source

UNARY_MATH = """fabs sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
    erf radians degrees floor ceil trunc"""
EXPRESSIONS = [
    *(f"math.{name}(value)" for name in UNARY_MATH.split()),
    *(f"math.{name}(value, 2)" for name in ("log", "atan2", "pow", "fmod", "copysign", "gcd")),
    *(f"{name}(value)" for name in ("len", "int", "float", "ord", "chr", "str", "repr", "format")),
    *(f"len({name}(value))" for name in ("list", "tuple", "set", "sorted", "Counter")),
    *(f"value.{name}()" for name in ("lower", "upper", "strip", "lstrip", "rstrip", "splitlines")),
    *(f"value.{name}()" for name in ("split", "rsplit", "encode", "bit_length", "bit_count")),
    *(f"value.{name}(value)" for name in ("find", "rfind", "index", "rindex", "count")),
    *(f"value.{name}(value)" for name in ("partition", "rpartition")),
    "value.join([value, value])",
    "value.replace(value, value)",
    "value.decode()",
    "int.from_bytes(value)",
    "value / 2",
    "int(value, 16)",
    "format(value, '>4')",
    "'{:>3}'.format(value)",
    "f'{value}-{key}'",
    "json.dumps(value)",
    "list(range(value))",
    "[(value, key)]",
    "{key: value}",
    "len({key, value})",
    "defaultdict(int)[value]",
]
VALUES = [1, 0.5, True, "7", "é", b"7", [2, 1], (1,)]


def test_each_effect_is_an_attribute_that_some_opcode_has():
    for name, mask in _core.EFFECTS.items():
        flags = [getattr(opcode, name) for opcode in OPCODE_TABLE]
        assert flags == [bool(opcode.effects & mask) for opcode in OPCODE_TABLE]
        assert any(flags), name


def test_overloads_have_the_same_effects():
    for name, overloads in OPCODES.items():
        assert len({opcode.effects for opcode in overloads}) == 1, name
    assert len(OPCODES[".pop"]) > 1


def test_mutating_methods_declare_their_effect():
    methods = [opcode for opcode in OPCODE_TABLE if opcode.name.startswith(".")]
    for opcode in methods:
        assert opcode.mutates_first_operand == (opcode.name[1:] in library.MUTATORS), opcode.name


def test_augmented_assignments_are_in_place():
    for opcode in OPCODE_TABLE:
        is_augmented = opcode.name.startswith("operator.i") and opcode.name != "operator.invert"
        assert opcode.is_in_place == is_augmented, opcode.name


def collect_result_types(expression, tmp_path):
    """Return each opcode that `expression` runs on VALUES, with the type of each result."""
    function = execute_source(
        "import json, math\nfrom collections import Counter, defaultdict\n"
        f"def mapper(key, value):\n    try:\n        yield key, {expression}\n"
        "    except Exception:\n        pass\n"
    )["mapper"]
    compiled = CompiledFunction(function, is_reducer=False, memory=MEMORY)
    compiled.vm.start_profiling()
    source, sink = (_core.PairSink(os.fsencode(tmp_path / name)) for name in ("in", "out"))
    _loops.Output(source).write(enumerate(VALUES))
    source.close()
    _loops.MapLoop(function, _loops.Output(sink), compiled).run(_core.PairSource(source.run))
    # The last byte of a sample is the result's type bit; see csrc/vm/jit/profiler.h.
    return [
        (OPCODE_TABLE[compiled.assembly.instructions[index][0]], 1 << sample[-1])
        for index, samples, *_ in compiled.vm.get_profile()
        for sample in samples
        if sample[-1] < _core.NO_RESULT
    ]


def test_results_have_the_declared_tags(tmp_path_factory):
    checked_opcodes = set()
    for expression in EXPRESSIONS:
        for opcode, result_type in collect_result_types(expression, tmp_path_factory.mktemp("io")):
            assert types.is_subtype(result_type, types.from_tags(opcode.result_tags)), expression
            checked_opcodes.add(opcode)
    # A predicate has its tag by construction.
    declared_opcodes = [
        entry for entry in OPCODE_TABLE if entry.result_tags and not entry.can_branch
    ]
    assert [opcode.name for opcode in declared_opcodes if opcode not in checked_opcodes] == []
