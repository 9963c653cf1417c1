"""The map-side aggregator computes what the combiner computes in CPython."""

import decimal
import os
from decimal import Decimal
from functools import partial
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfast._native import _core, _loops
from mrfast.job.spec import Step
from mrfast.tasks.function_runner import find_aggregate_spec
from tests.compiler.differential import execute_source

HEADER = """
import operator
from decimal import Decimal
from functools import reduce
def combiner(key, values):
"""
COLUMN_SUMS = "yield key, tuple(map(sum, zip(*values)))"
SCALAR_SUM = "yield key, sum(values)"
NAN = float("nan")


def define_combiner(body):
    lines = body.replace("; ", "\n    ").replace(" / ", "\n        ")
    return execute_source(f"{HEADER}    {lines}")["combiner"]


def combine_groups(combiner, calls, groups, sink):
    calls.append(combiner)
    output = _loops.Output(sink)
    _loops.ReduceLoop(combiner, output, None).run(groups)
    output.write(())


def run_collector(combiner, pairs, directory, mapper=None):
    """Return the collector's output for `pairs`, by key, and whether it called `combiner`."""
    spec = find_aggregate_spec(Step(mapper, combiner))
    assert spec is not None
    calls = []
    spill = _core.SpillSink(os.fsencode(directory / "spill"), 1 << 20, 0, None, False)
    collector = _core.Collector(spill, 16 << 20, partial(combine_groups, combiner, calls))
    collector.enable_aggregation(spec)
    _loops.Output(collector).write(pairs)
    collector.close()
    results = {}
    loop = _loops.ReduceLoop(
        lambda key, values: results.update({key: list(values)}), _loops.Output(spill), None
    )
    loop.run(_core.MergedGroups(spill.runs, b"", None, False, 1 << 18))
    os.remove(directory / "spill")
    return results, bool(calls)


def combine_in_cpython(combiner, values):
    ((_, result),) = combiner(None, iter(values))
    return result


def assert_aggregates_groups(body, groups, directory):
    """Assert that the aggregator alone computes the result of each list of values in `groups`."""
    combiner = define_combiner(body)
    pairs = [(key, value) for key, values in enumerate(groups) for value in values]
    results, has_called_combiner = run_collector(combiner, pairs, directory)
    expected = {key: [combine_in_cpython(combiner, values)] for key, values in enumerate(groups)}
    assert repr(results) == repr(expected)
    assert not has_called_combiner


def assert_falls_back(body, values, aggregated_count, directory):
    """Assert that the combiner receives all but the first `aggregated_count` of `values`."""
    combiner = define_combiner(body)
    results, has_called_combiner = run_collector(combiner, [(0, v) for v in values], directory)
    parts = values[:aggregated_count], values[aggregated_count:]
    assert repr(results[0]) == repr([combine_in_cpython(combiner, part) for part in parts if part])
    assert has_called_combiner


def to_decimals(texts):
    return list(map(Decimal, texts.split()))


EXACT_NUMBERS = [0, 1, -7, *to_decimals("0 0.00 0E-9 1 1.0 1.00 -1.00 19.99 -0.001")]
SELECTIONS = [
    f"lambda a, b: {choices[0]} if {operands[0]} {comparison} {operands[1]} else {choices[1]}"
    for comparison, operands, choices in product(["<", "<=", ">", ">="], *[["ab", "ba"]] * 2)
]
SELECTIONS += ["min", "max", "lambda a, b: min(b, a)", "lambda a, b: max(b, a)"]
SELECTIONS += ["lambda a, b: a if not a < b else b"]


@pytest.mark.parametrize(
    "body",
    [
        SCALAR_SUM,
        "yield key, sum(values, Decimal('0.0'))",
        "total = Decimal(0); for value in values: / total += value; yield key, total",
        "yield key, reduce(operator.add, values)",
        "yield key, reduce(lambda a, b: b + a, values, 0)",
        "yield key, min(values)",
        "yield key, max(values)",
    ],
)
def test_decimal_aggregate_has_the_type_and_scale_of_cpython(body, tmp_path):
    groups = [values for count in (1, 2, 3) for values in product(EXACT_NUMBERS, repeat=count)]
    assert_aggregates_groups(body, groups, tmp_path)


@pytest.mark.parametrize("function", SELECTIONS)
def test_reduce_selects_the_value_of_cpython_on_a_tie_or_nan(function, tmp_path):
    floats = [0.0, -0.0, 1, 1.0, 2, -2.5, NAN]
    groups = [*product(floats, repeat=3), *product(EXACT_NUMBERS, repeat=2), [5]]
    assert_aggregates_groups(f"yield key, reduce({function}, values)", groups, tmp_path)


def test_reduce_without_initial_value_keeps_a_negative_zero(tmp_path):
    groups = list(product([-0.0, 0.1, 3], repeat=3))
    assert_aggregates_groups("yield key, reduce(operator.add, values)", groups, tmp_path)


@pytest.mark.parametrize(
    "body",
    [
        COLUMN_SUMS,
        "yield key, list(map(sum, zip(*values)))",
        "yield key, [sum(column) for column in zip(*values)]",
        "yield key, tuple(max(column) for column in zip(*values))",
        "yield key, tuple([reduce(min, column) for column in zip(*list(values))])",
    ],
)
@pytest.mark.parametrize("field_count", [1, 2, 5, 8, 9, 70])
def test_columns_are_aggregated_for_any_field_count(body, field_count, tmp_path):
    def make_row(number):
        fields = (Decimal(number * index).scaleb(-(index % 7)) for index in range(field_count))
        row = [number if index % 3 == 2 else field for index, field in enumerate(fields)]
        return row if number % 5 == 0 else tuple(row)

    groups = [list(map(make_row, range(start, 300, 7))) for start in range(4)]
    assert_aggregates_groups(body, groups, tmp_path)


@pytest.mark.parametrize(
    "body",
    [
        "a, b = map(sum, zip(*values)); yield key, (a, b)",
        "a, b = zip(*values); yield key, [sum(a), max(b)]",
    ],
)
def test_unpacked_columns_are_aggregated(body, tmp_path):
    rows = list(product(EXACT_NUMBERS, repeat=2))
    assert_aggregates_groups(body, [rows, rows[5::3], rows[-1:]], tmp_path)


DECIMALS = st.builds(
    lambda units, scale: Decimal(units).scaleb(-scale),
    st.integers(-(10**10), 10**10),
    st.integers(0, 6),
)


@given(st.lists(st.tuples(DECIMALS, DECIMALS | st.integers(-9, 9), st.booleans()), min_size=1))
def test_column_sums_of_mixed_scales_match_cpython(tmp_path_factory, rows):
    assert_aggregates_groups(COLUMN_SUMS, [rows], tmp_path_factory.mktemp("aggregate"))


def test_decimal_sum_is_aggregated_up_to_eighteen_digits(tmp_path):
    groups = [[Decimal(sign + "3333333333333333.33")] * 3 for sign in "+-"]
    assert_aggregates_groups(SCALAR_SUM, groups, tmp_path)


@pytest.mark.parametrize(
    ("texts", "aggregated_count"),
    [
        ("999999999999999998 1 1 1", 2),
        ("-9999999999999999.98 -0.01 -0.01", 2),
        ("100000 0.000000000000001 1", 1),
        ("1.5 -0.0 1", 1),
        ("-0.0 -0.0", 0),
        ("1 1E+2 NaN", 1),
    ],
)
def test_decimal_sum_that_is_not_native_calls_the_combiner(texts, aggregated_count, tmp_path):
    values = to_decimals(texts)
    assert_falls_back("yield key, reduce(operator.add, values)", values, aggregated_count, tmp_path)
    # The first field of the row that fails must not be added twice.
    rows = [(1, value) for value in values]
    assert_falls_back(COLUMN_SUMS, rows, aggregated_count, tmp_path)


@pytest.mark.parametrize(
    ("rows", "aggregated_count"),
    [
        ([(1, 2), (3, 4), (5,), (6, 7)], 2),
        ([(1, 2), (3, 4, 5), (6, 7, 8)], 1),
        ([(), (1, 2)], 0),
        ([b"ab", (1, 2)], 0),
        ([(1, 2), {3: 0, 4: 0}], 1),
        ([(1, 2**63 - 1), (1, 1)], 1),
    ],
)
def test_row_of_another_length_or_type_calls_the_combiner(rows, aggregated_count, tmp_path):
    assert_falls_back(COLUMN_SUMS, rows, aggregated_count, tmp_path)


def test_sum_of_a_decimal_and_a_float_calls_the_combiner(tmp_path):
    assert_falls_back(SCALAR_SUM, [Decimal("1.5"), 0.5], 1, tmp_path)


@pytest.mark.parametrize("setting", [{"prec": 3}, {"rounding": decimal.ROUND_FLOOR}])
def test_inexact_decimal_context_calls_the_combiner(setting, tmp_path):
    with decimal.localcontext(**setting):
        assert_falls_back(SCALAR_SUM, to_decimals("1.2345 1.2345 -2.4690"), 0, tmp_path)
        assert_falls_back("yield key, sum(values, Decimal(0))", [12345, 1], 0, tmp_path)


@pytest.mark.parametrize("is_visible_to_compiler", [True, False])
def test_decimal_context_change_stops_the_aggregator(is_visible_to_compiler, tmp_path):
    def generate_pairs():
        yield from [("before", Decimal("1.2345"))] * 2000
        yield from [("filler", 1)] * 2000
        decimal.getcontext().prec = 3
        yield from [("filler", 1)] * (0 if is_visible_to_compiler else 10_000)
        yield from [("after", Decimal("1.2345"))] * 2

    mapper = generate_pairs if is_visible_to_compiler else None
    with decimal.localcontext():
        results, _ = run_collector(define_combiner(SCALAR_SUM), generate_pairs(), tmp_path, mapper)
    assert repr(results["before"] + results["after"]) == repr(to_decimals("2469.0000 2.46"))


def test_decimal_context_change_by_setattr_stops_the_aggregator(tmp_path):
    def generate_pairs():
        yield from [("before", Decimal("1.2345"))] * 1000
        setattr(context, setting_name, 3)
        yield from [("after", Decimal("1.2345"))] * 2

    setting_name = "prec"
    combiner = define_combiner(SCALAR_SUM)
    # A function of an unknown module counts as a dependency, which alone enables every check.
    combiner.__globals__["__name__"] = __name__
    with decimal.localcontext() as context:
        results, _ = run_collector(combiner, generate_pairs(), tmp_path, generate_pairs)
    assert repr(results["after"]) == repr(to_decimals("2.46"))


@pytest.mark.parametrize(
    "body",
    [
        "yield key, sum(values, Decimal(1))",
        "yield key, sum(values, Decimal('-0'))",
        "yield key, reduce(operator.mul, values)",
        "yield key, reduce(operator.add, values, 1)",
        "yield key, reduce(lambda a, b: a + a, values)",
        "yield key, reduce(lambda a, b: b, values)",
        "yield key, reduce(lambda a, b: a if a < 5 else b, values)",
        "yield key, reduce(lambda a, b: a if a == b else b, values)",
        "yield key, (reduce(lambda a, b: a + b[0], values),)",
        "yield key, tuple(map(len, zip(*values)))",
        "yield key, tuple(zip(*values))",
        "yield key, [sum(column) + 1 for column in zip(*values)]",
        "yield key, [sum(column) for column in zip(*values) if column[0]]",
        "yield key, tuple(map(sum, zip(*values)))[:2]",
        "yield key, (tuple(map(sum, zip(*values))),)",
        "rows = list(values); yield key, [sum(rows) for _ in zip(*rows)]",
        "a, b = map(sum, zip(*values)); yield key, (b, a)",
        "a, b = map(sum, zip(*values)); yield key, (a,)",
        "a, b = zip(*values); yield key, (sum(a), sum(a))",
        "for column in zip(*values): / yield key, sum(column)",
        "r = [0]; for column in zip(*values): / r.append(sum(column)); yield key, r",
        "for column in zip(*values): / r = [] / r.append(sum(column)); yield key, r",
        "r = []; t = 0; for c in zip(*values): / t = sum(c, t) / r.append(t); yield key, r",
    ],
)
def test_other_combiners_have_no_aggregate(body):
    assert find_aggregate_spec(Step(combiner=define_combiner(body))) is None
