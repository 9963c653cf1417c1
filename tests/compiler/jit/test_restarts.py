"""A record whose guard fails leaves no effect behind when it restarts in the VM."""

import pytest

from mrfast._native import _loops
from tests.compiler.differential import (
    assert_matches_cpython,
    assert_reducer_matches_cpython,
    build_mapper_source,
    count_machine_code_records,
    install_machine_code,
    profile_mapper,
)

# Code that is trained on ints fails a guard on each float.
INTS = list(range(20))
NUMBERS = [number + 0.5 if number % 7 == 3 else number for number in range(700)]
FLOAT_COUNT = 100


def assert_only_floats_restart(counts):
    assert not counts["replayed"]
    assert counts.compiled.machine_code_count == len(NUMBERS) - FLOAT_COUNT


def test_restart_discards_pairs_and_counters():
    source = build_mapper_source("""
        mrfast.count("records")
        for index in range(3000 if key % 100 == 3 else 2):
            yield key, index
        yield key, value * 2
    """)
    assert_only_floats_restart(assert_matches_cpython(source, NUMBERS, training=INTS))


def test_restart_receives_unmodified_argument():
    source = build_mapper_source("""
        value.append(1)
        value[1][0] += 1
        yield value[0] * 2, value
    """)
    records, training = ([[number, [0]] for number in numbers] for numbers in (NUMBERS, INTS))
    assert_only_floats_restart(assert_matches_cpython(source, records, training=training))


@pytest.mark.parametrize(
    ("initial_value", "mutation"),
    [
        ("0", "state += 1"),
        ("{}", "state[str(key)] = state.get(str(key), 0) + 1"),
        ("Counter()", "for n in range(40): state[key * 40 + n] += 1"),
        ("defaultdict(list)", "state[key % 50].extend([str(key)])"),
        ("set()", "yield key, key in state\nstate.add(key)"),
        ("{}", "state[key] = [key]\nstate.pop(key - 5, None)\nstate[-1 - key % 3] = key"),
        ("{}", "state[key] = key\nif key % 5 == 3: state.clear()\nyield key, key in state"),
        ("[]", "state.extend([str(key)])\nstate[:1] = [[str(key)]]"),
        ("['a', 'b']", "state.insert(0, state.pop(-1)[:3] + str(key))"),
    ],
)
def test_restart_rolls_back_persistent_state(initial_value, mutation):
    source = build_mapper_source(
        f"global state\n{mutation}\nyield key, value * 2",
        f"state = {initial_value}\ndef final():\n    return state",
    )
    counts = assert_matches_cpython(source, NUMBERS, training=INTS)
    assert counts.compiled.has_persistent_state
    assert_only_floats_restart(counts)


@pytest.mark.parametrize("window", [64, 1 << 18])
def test_restarted_group_is_read_from_its_first_value(window):
    source = """
        import mrfast
        def reducer(key, values):
            total = 0
            for value in values:
                mrfast.count("values")
                yield key, value
                total += value
            yield key, total
    """
    groups = {"a": INTS * 9, "b": [*INTS * 9, 0.5], "c": INTS}
    counts = assert_reducer_matches_cpython(source, groups, training={"a": INTS}, window=window)
    assert (counts, counts.compiled.machine_code_count) == ({"native": 4}, 2)


def test_restart_after_flush_does_not_duplicate_pairs():
    source = """
        def reducer(key, values):
            for value in values:
                yield value * 2, 1
    """
    groups = {"a": range(9000), "b": [*range(9000), 0.5, 1], "c": INTS}
    counts = assert_reducer_matches_cpython(source, groups, training={"a": INTS})
    assert counts.compiled.machine_code_count == 2


def test_garbage_collector_updates_variables_of_machine_code():
    source = """
        def reducer(key, values):
            first, shared, pair, steps = next(values), [], (), range(3)
            both = [shared, shared]
            for step in steps:
                for letter in first[0]:
                    for index, (text, numbers) in enumerate(values):
                        pair = (text, [number + step for number in numbers])
                        if index % 1000 == 0:
                            both[1].append(text[1:])
                        if index == 2500:
                            break
                    yield letter, pair
            yield first, both
    """
    groups = {key: [(f"é{n}", [n, n]) for n in range(20_000)] for key in "ab"}
    counts = assert_reducer_matches_cpython(
        source, groups, training=groups, memory=1 << 20, window=4096
    )
    assert (counts, counts.compiled.machine_code_count) == ({"native": 4}, 2)


@pytest.mark.parametrize(
    "statement", ["items.append(n)", "items = [items, n]", "items = (items, n)", "yield key, n"]
)
def test_record_above_memory_limit_falls_back(statement):
    source = build_mapper_source(
        f"items = []\nfor n in range(value):\n    {statement}\nyield key, len(items)"
    )
    counts = assert_matches_cpython(source, [20, 100_000, 20], training=[20], memory=1 << 20)
    assert (counts["replayed"], counts.compiled.machine_code_count) == (1, 2)


def compile_slow_mapper(monkeypatch, statement, report_progress):
    """Return machine code that runs `statement` `value` times, each after a million iterations."""
    monkeypatch.setattr(_loops, "report_progress", report_progress)
    body = f"""
        total = 1
        for _ in range(value):
            for n in range(1_100_000 if value > 1 else 1):
                total = (total * 31 + n) & 0xFFFF
            {statement}
        yield key, total
    """
    compiled = profile_mapper(build_mapper_source(body), [1])
    install_machine_code(compiled)
    return compiled


@pytest.mark.parametrize(
    ("statement", "has_progress"),
    [
        ("mrfast.count('steps')", True),
        ("yield key, total", True),
        ("yield key, [total]", True),
        ("total += len(str(total))", False),
    ],
)
def test_slow_record_sends_heartbeats_only_if_it_progresses(monkeypatch, statement, has_progress):
    heartbeats = []
    compiled = compile_slow_mapper(monkeypatch, statement, lambda: heartbeats.append(None))
    heartbeats.clear()
    assert count_machine_code_records(compiled, [20]) == 1
    assert (len(heartbeats) >= 20) if has_progress else (len(heartbeats) <= 3)


def test_exception_from_heartbeat_propagates_through_machine_code(monkeypatch):
    pending_errors = []

    def raise_pending_error():
        if pending_errors:
            raise pending_errors.pop()

    compiled = compile_slow_mapper(monkeypatch, "yield key, total", raise_pending_error)
    pending_errors.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        count_machine_code_records(compiled, [10**9])
