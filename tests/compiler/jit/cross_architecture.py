"""Runs the machine code of every rule for another architecture, and compares it with CPython.

Usage: python -m tests.compiler.jit.cross_architecture ARCHITECTURE COMMAND...

COMMAND runs tests/fuzz/machine_code.cpp under qemu; that file describes the text that it reads and
writes. `make test-cross` runs this script.
"""

import struct
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

from mrfast._native import _core
from mrfast.compiler.ir.opcodes import OPCODE_TABLE
from mrfast.compiler.jit.builder import LAYOUT
from mrfast.compiler.jit.driver import compile_graph
from tests.compiler.differential import execute_source, get_jit_arguments, profile_mapper
from tests.compiler.jit.rule_cases import CASES, build_source, list_records

Tag = _core.Tag
EPOCH = datetime(1970, 1, 1)
# The functions of two C libraries can differ in the last bit, so only these cases are exact.
EXACT_CASES = {
    subject: [case for case in cases if subject != "math" or "fmod" in case[0] or "sqrt" in case[0]]
    for subject, cases in CASES.items()
}


class UnsupportedValue(Exception):
    """The value has no representation without CPython."""


def encode_bytes(data):
    return f"x{data.hex()}"


def encode_value(value):
    match value:
        case None:
            return f"{Tag.NONE:d} 0 0"
        case bool():
            return f"{Tag.BOOL:d} 0 {value:d}"
        case int() if -(2**63) <= value < 2**63:
            return f"{Tag.INT:d} 0 {value}"
        case float():
            # The sign of a NaN result depends on the architecture.
            (bits,) = struct.unpack("q", struct.pack("d", value))
            return f"{Tag.FLOAT:d} 0 {bits if value == value else -1}"
        case datetime():
            return f"{Tag.DATETIME:d} 0 {(value - EPOCH) // timedelta(microseconds=1)}"
        case date():
            return f"{Tag.DATE:d} 0 {(value - EPOCH.date()).days}"
        case Decimal() if value.is_finite() and not (value.is_zero() and value.is_signed()):
            scale = -value.as_tuple().exponent
            if 0 <= scale <= LAYOUT["max_decimal_scale"] and abs(value.scaleb(scale)) < 10**18:
                return f"{Tag.DECIMAL:d} {scale} {int(value.scaleb(scale))}"
        case str():
            return f"{Tag.STR:d} {encode_bytes(value.encode(errors='surrogatepass'))}"
        case bytes():
            return f"{Tag.BYTES:d} {encode_bytes(value)}"
        case tuple() | list():
            tag = Tag.TUPLE if isinstance(value, tuple) else Tag.LIST
            return " ".join([f"{tag:d} {len(value)}", *map(encode_value, value)])
    raise UnsupportedValue(value)


def encode_constant(value):
    try:
        return encode_value(value)
    except UnsupportedValue:  # a function or class, which only calls of CPython receive
        return f"{Tag.OBJECT:d} 0 0"


def encode_program(assembly, image):
    yield f"{len(LAYOUT)} " + " ".join(f"{name} {number}" for name, number in LAYOUT.items())
    yield f"{encode_bytes(image)} {assembly.variable_count} {len(assembly.constants)}"
    yield from map(encode_constant, assembly.constants)
    yield str(len(assembly.instructions))
    for opcode_index, out, operands, *successors in assembly.instructions:
        opcode = OPCODE_TABLE[opcode_index]
        yield f"{opcode.name} {encode_bytes(opcode.parameters.encode())} {opcode.rank}"
        yield " ".join(f"{number:d}" for number in (out, len(operands), *operands, *successors))


def encode_records(source, records):
    """Yield each encodable record, with CPython's pairs, or None if they are not encodable."""
    mapper = execute_source(source)["mapper"]
    for record in records:
        try:
            encoded = encode_value(record)
        except UnsupportedValue:
            continue
        operands = (list(item) if isinstance(item, list) else item for item in record)
        try:
            pairs = [encode_value(tuple(pair)) for pair in mapper(0, tuple(operands))]
        except UnsupportedValue:
            yield encoded, None
        else:
            yield encoded, " ".join(pairs)


def check_cases(cases, architecture, command):
    """Return the numbers of records, and of those that finished in machine code."""
    source = build_source(cases)
    compiled = profile_mapper(source, list_records(cases, is_typical=True))
    image, _ = compile_graph(*get_jit_arguments(compiled), architecture)
    records = list(encode_records(source, list_records(cases)))
    lines = *encode_program(compiled.assembly, image), *(record for record, _ in records)
    output = subprocess.check_output(command, input="\n".join(lines), text=True)
    machine_code_count = 0
    for (record, expected), line in zip(records, output.splitlines(), strict=True):
        tier, _, actual = line.partition(" ")
        machine_code_count += tier == "machine_code"
        if tier != "fallback":
            assert actual == expected, f"{record}: got {actual}, expected {expected}\n{source}"
    return len(records), machine_code_count


def main(architecture, *command):
    for subject, cases in EXACT_CASES.items():
        record_count, machine_code_count = check_cases(cases, architecture, command)
        print(f"{subject}: {machine_code_count} of {record_count} records ran {architecture} code")
        assert machine_code_count > record_count / 4


if __name__ == "__main__":
    main(*sys.argv[1:])
