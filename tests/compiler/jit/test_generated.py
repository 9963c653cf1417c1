"""Generated programs give the same pairs, counters and exceptions in machine code as in CPython."""

import os
from random import Random

import pytest

from tests.compiler import programs
from tests.compiler.differential import assert_matches_cpython, assert_reducer_matches_cpython

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")

# For a longer search, set this variable to a factor for the number of programs.
PROGRAM_COUNT_FACTOR = int(os.environ.get("MRFAST_TEST_PROGRAM_FACTOR", "1"))

# Mostly operations that have inline rules; tests/compiler/programs.py explains the placeholders.
INLINE_GRAMMAR = programs.Grammar(
    expressions=programs.EXPRESSIONS
    | {
        "n": "0 | 1 | 2 | 3 | -1 | -2 | ($i & 3) | ($i % 3)",
        "i": """i0 | i1 | $n | ($i + $i) | ($i - $i) | ($i * $n) | ($i * $i % 1000003) | (-$i)
            | ($i // $i) | ($i % $i) | abs($i) | ($i ^ $i) | ($i >> $n) | ($i << $n) | ($n ** 2)
            | len($s) | len($l) | $l[$n] | ord($s[$n]) | sum($g) | min($i, $i) | max($g)
            | ($i if $b else $i) | ($i or $i) | clamp($i, top=$n) | ($b + $b) | ($b & $b)
            | round($f) | math.floor($f) | int($f)""",
        "f": """f0 | 0.5 | -0.0 | ($f + $f) | ($f - $i) | ($f * $f) | ($i / $i) | ($f / $f) | (-$f)
            | abs($f) | min($f, $f) | max($f, $i) | float($i) | sum(v / 10 for v in $g)
            | math.sqrt($f) | math.sin($f) | ($f ** 2) | ($f if $b else $i)""",
        "s": 's0 | s1 | "a" | $s[$n] | $s[$n:] | $s[:$n] | $s[$n:$i] | $w[$n] | ($s or $s)',
        "b": """(i0 < i1) | (f0 > 0) | ($i < $i) | ($i <= $f) | ($f != $f) | ($s == $s) | ($s < $s)
            | (not $x) | ($b and $b) | ($b or $b) | ($x is None) | any(v > $n for v in $g)""",
        "l": "l0 | l1 | NUMBERS | [$i, $i] | [v + $i for v in $g if $b] | [$n] * 4",
        "w": "w0 | w0 | [$s, $s] | [v for v in $s[:3]]",
        "t": "(i0, s0) | (f0, i1) | ($i, $s) | ($i, $l) | ($x, $x) | make_pair($t)",
        "g": "l0 | l1 | $l | range($n) | range($n, 6, $n) | (v + $n for v in $g) | filter_even($g)",
        "x": "x0 | x0 | None | $i | $f | $s | $b | $l | $t",
    },
    statements="""i0 = $i | i1 = $i | f0 = $f | s0 = $s | s1 = $s | x0 = $x | l1 = l0 | l1 = $l[:9]
        | i0 += $i | i1 ^= $i | f0 *= $f | i0, i1 = i1, $i | i0, x0 = $t | late = $x | x0 = late
        | l1.append($i) | x0 = l0.pop() | l0[$n] = $i | l1[$n] += $n | mrfast.count("seen", $n)
        | yield $s, $x | yield $t, $i | yield $i, ($f, $s) | yield "value", $l""",
    loops="""for i1 in range($n, 4) | for i0 in $l[:4] | for s1 in $s[:4] | for i0 in range(3)
        | for i0, s1 in enumerate($w[:3]) | for i0, i1 in zip($l[:3], $g)""",
)


def generate_records(random, count):
    return [programs.generate_record(random) for _ in range(count)]


def check_mapper(random, source):
    records = generate_records(random, 40)
    return assert_matches_cpython(source, records, training=records[: random.choice([3, 40])])


def check_inline_mapper(random):
    return check_mapper(random, programs.generate_mapper(random, INLINE_GRAMMAR, block_count=3))


def check_general_mapper(random):
    return check_mapper(random, programs.generate_mapper(random))


def check_stateful_mapper(random):
    return check_mapper(random, programs.generate_stateful_mapper(random))


def check_reducer(random):
    source = programs.generate_reducer(random, random.choice([INLINE_GRAMMAR, programs.GRAMMAR]))
    groups = {key: generate_records(random, size) for key, size in enumerate([1, 2, 5, 30] * 2)}
    training = dict(list(groups.items())[: random.choice([3, 8])])
    window = random.choice([64, 1 << 18])
    return assert_reducer_matches_cpython(source, groups, training=training, window=window)


@pytest.mark.parametrize(
    ("check", "program_count"),
    [
        (check_inline_mapper, 25),
        (check_general_mapper, 15),
        (check_stateful_mapper, 15),
        (check_reducer, 15),
    ],
)
def test_generated_programs_match_cpython_in_machine_code(check, program_count):
    machine_code_count = restart_count = total_count = 0
    for seed in range(program_count * PROGRAM_COUNT_FACTOR):
        counts = check(Random(seed))
        total_count += counts.total()
        machine_code_count += counts.compiled.machine_code_count
        if vm := counts.compiled.vm:
            restart_count += sum(vm.get_restart_counts().values())
    assert machine_code_count > total_count / 10
    assert restart_count > 0
