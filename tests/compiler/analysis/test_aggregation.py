"""Aggregate recognition for combiners and reducers, and the results of aggregated jobs."""

import pytest

import mrfast
from mrfast.job.spec import create_job_spec
from mrfast.tasks.function_runner import find_aggregate_spec
from tests.compiler.differential import execute_source


def create_job(source):
    names = execute_source(source)
    return mrfast.Job(
        **{name: names[name] for name in mrfast.job.spec.JOB_ATTRIBUTES if name in names}
    )


def is_aggregated(job):
    (step,) = create_job_spec(job).steps
    return find_aggregate_spec(step) is not None


def check_aggregation(source, expects_aggregation, write_file):
    job = create_job(source)
    assert is_aggregated(job) == expects_aggregation
    numbers = ["3", "-1", "7", "7", "2", str(2**63 - 1), "5", "1"]
    path = write_file(
        "in.txt", "".join(f"{key} {n}\n" for n in numbers for key in "ab"[: 1 + len(n) % 2])
    )
    compiled, interpreted = (list(mrfast.run(job, path, no_compile=flag)) for flag in (False, True))
    assert repr(compiled) == repr(interpreted)


def build_combiner_job(value, body):
    lines = body.replace("; ", "\n    ").replace(": ", ":\n        ").replace(" / ", "\n        ")
    return f"""
from decimal import Decimal
def mapper(_, line):
    key, n = line.split()[0], int(line.split()[1])
    yield key, {value}
def add(a, b):
    return a + b
def combiner(key, values):
    {lines}
reducer = combiner
"""


@pytest.mark.parametrize(
    ("value", "body"),
    [
        ("n", "yield key, sum(values)"),
        ("n / 10", "yield key, sum(values)"),
        ("Decimal(n) * Decimal('0.05')", "yield key, sum(values)"),
        ("(n, Decimal(n % 10) - Decimal('1.50'))", "yield key, tuple(map(sum, zip(*values)))"),
        ("n if n % 2 else n / 1", "yield key, max(values)"),
        ("n", "yield key, min(v for v in values)"),
        ("n", "t = 0; for v in values: t = add(v, t); yield key, t"),
        ("n", "best = 0; for v in values: if v > best:best = v; yield key, best"),
        ("(n, 1)", "t = c = 0; for v in values: t += v[0] / c += v[1]; yield key, [t, c]"),
        ("[n, n]", "a, b = 0.0, 4; for x, y in values: a += x / b = min(b, y); yield key, (a, b)"),
        ("(n, n)", "v = list(values); yield key, (sum(a for a, _ in v), max(b for _, b in v))"),
    ],
)
def test_sum_min_and_max_combiners_are_aggregated(value, body, write_file):
    check_aggregation(build_combiner_job(value, body), True, write_file)


@pytest.mark.parametrize(
    ("value", "body"),
    [
        ("n", "yield key, sum(values) % 5"),
        ("n", "yield key, sum(values, 1)"),
        ("n", "yield key, sum(1 for _ in values)"),
        ("n", "yield key, sum(v for v in values if v > 0)"),
        ("n", "yield 'all', sum(values)"),
        ("n", "t = 0; for v in values: t += v / yield key, t"),
        ("n", "t = 0; for v in values: t += v / t += v; yield key, t"),
        ("n", "t = 0; for v in values: t += v; yield key, v"),
        ("n", "import mrfast; mrfast.count('calls'); yield key, sum(values)"),
        ("(n, 1)", "a = b = 0; for x, y in values: a += x / b += y; yield key, (b, a)"),
        ("(n, 1)", "a = b = 0; for x, y in values: a += x / b += a; yield key, (a, b)"),
        ("(n, 1)", "yield key, (sum(a for a, _ in values), sum(b for _, b in values))"),
    ],
)
def test_other_combiners_are_not_aggregated(value, body, write_file):
    check_aggregation(build_combiner_job(value, body), False, write_file)


@pytest.mark.parametrize(
    ("value", "result", "definitions", "expects_aggregation"),
    [
        ("1", "sum(values)", "", True),
        ("-int(n) * 2 + len(key)", "sum(values) / 2", "", True),
        ("int(n)", "total(values)", "def total(items): return sum(items)", True),
        ("float(n)", "sum(values)", "", False),
        ("1 if key == 'a' else 0.1", "sum(values)", "", False),
        ("WEIGHT", "sum(values)", "WEIGHT = 1", False),
        ("1", "len(list(values))", "", False),
        ("1", "sum(values, 0.1)", "", False),
        ("1", "next(values) + sum(values)", "", False),
        ("1", "sum(values)", "def sum(items): return len(list(items))", False),
        ("1", "sum(values)", "def mapper_final(): yield 'a', 0.1", False),
        ("int(n)", "sum(values)", "int = float", False),
    ],
)
def test_implicit_sum_requires_int_values_and_builtin_sum(
    value, result, definitions, expects_aggregation, write_file
):
    source = f"""
        def mapper(_, line):
            key, n = line.split()
            yield key, {value}
        def reducer(key, values):
            yield key, {result}
        {definitions}
    """
    check_aggregation(source, expects_aggregation, write_file)
