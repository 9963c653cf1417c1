"""Analyses must account for code that is unreachable in the IR, but that a fallback runs."""

import pytest

import mrfast

# Each fragment calls run_hidden_code() once, at a point that lowering does not reach.
FRAGMENTS = {
    "resumed_generator": "items = iter_items(); next(items); next(items)",
    "finally_block": "with suppress(ValueError): raise_through_finally()",
    "later_handler": "catch_system_exit()",
    "after_unreachable_uncompiled_call": "skip_uncompiled_call(line[:0])",
    "after_endless_iterator": "stop_endless_iterator()",
}
HELPERS = """
import os
from contextlib import suppress

def iter_items():
    yield 1
    run_hidden_code()
    yield 2

def raise_error():
    raise ValueError

def raise_through_finally():
    try:
        raise ValueError
    finally:
        run_hidden_code()

def catch_system_exit():
    try:
        raise SystemExit
    except Exception:
        pass
    except SystemExit:
        run_hidden_code()

def iter_forever():
    while True:
        yield 1

def raise_stop_iteration(item):
    raise StopIteration

def stop_endless_iterator():
    for item in map(raise_stop_iteration, iter_forever()):
        pass
    run_hidden_code()

def skip_uncompiled_call(items):
    [os.write(2, raise_error()) for item in items]
    run_hidden_code()
"""
COUNTING_JOB = """
COUNTS = {"calls": 0}

def run_hidden_code():
    COUNTS["calls"] += 1

def mapper(key, line):
    if line == "call":
        FRAGMENT
    yield key, COUNTS.get(line, COUNTS["calls"])
"""
SUMMING_JOB = """
def mapper(key, line):
    try:
        if line == "exit":
            raise SystemExit
    except Exception:
        pass
    except SystemExit:
        yield "key", 0.1
        return
    yield "key", int(line)

def reducer(key, values):
    yield key, sum(values)
"""


@pytest.mark.parametrize("name", FRAGMENTS)
def test_mutation_in_fallback_only_code_is_visible_to_later_records(write_file, name):
    job = write_file("job.py", HELPERS + COUNTING_JOB.replace("FRAGMENT", FRAGMENTS[name]))
    path = write_file("lines.txt", "read\ncall\nread\ncall\nread\n")
    assert [count for _, count in mrfast.run(job, path, workers=1)] == [0, 1, 1, 2, 2]


def test_float_from_fallback_only_code_prevents_partial_sums(write_file):
    job = write_file("job.py", SUMMING_JOB)
    path = write_file("lines.txt", "exit\n1000\n-1000\n")
    compiled, interpreted = (mrfast.run(job, path, no_compile=flag) for flag in (False, True))
    assert list(compiled) == list(interpreted)
    counter = "REDUCE_SHUFFLE_BYTES"
    assert compiled.counters[counter] == interpreted.counters[counter]
