"""Projection: the columns that a mapper may read, in compiled code or in a fallback."""

import logging
import os
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrfast
from mrfast.job.spec import Step
from mrfast.planner.columns import find_used_columns

COLUMN_NAME = "b"
LOGGER = logging.getLogger("columns")
selected_name = "a"


class Mapper:
    def map_row(self, key, row):
        yield self.read_amount(row), key

    def read_amount(self, row):
        return row["a"]


class Order:
    def __init__(self, row):
        self.row = row

    def __repr__(self):
        return repr(self.row)

    @property
    def amount(self):
        return self.row["a"]


def read_column(row, name, default=None):
    if row is None:
        return default
    return row.get(name, default)


def iter_pairs(row):
    alias = row if row["a"] else None
    yield row["a"], read_column(alias, "c")


def read_through_helpers(_, row):
    yield read_column(row, COLUMN_NAME), Order(row).amount
    if "d" in row:
        yield from iter_pairs(row)


def assign_column(_, row):
    row["a"] = 1


def print_column(_, row):
    print("amount", read_column(row, "b"))
    yield row["a"], 1


def print_row(_, row):
    print(row["a"], row)


def print_wrapped_row(_, row):
    print(Order(row))


def print_lazily(_, row):
    print(*(row[name] for name in "ab"))


def log_row(_, row):
    LOGGER.debug("%s", (row["a"], row))


def raise_with_row(_, row):
    raise ValueError(row)


def assert_with_row(_, row):
    assert row["a"], row


def read_in_finally(_, row):
    try:
        raise ValueError
    finally:
        yield read_column(row, "b"), 1


def read_in_later_handler(_, row):
    try:
        raise SystemExit
    except Exception:
        yield row["a"], 1
    except SystemExit:
        yield read_column(row, "b"), 1


def iter_columns(row):
    yield row["a"]
    yield read_column(row, "b")


def read_in_resumed_generator(_, row):
    columns = iter_columns(row)
    yield next(columns), next(columns)


def read_in_generator_resumed_by_loop(_, row):
    columns = iter_columns(row)
    for index in range(2):
        yield index, next(columns)


def raise_error(message):
    raise ValueError(message)


def read_after_unreachable_uncompiled_call(_, row):
    results = [os.write(2, raise_error(message)) for message in row["a"]]
    yield results, read_column(row, "b")


def read_after_uncompiled_call(_, row):
    os.getpid()
    yield read_column(row, "b"), 1


def read_directly_after_uncompiled_call(_, row):
    os.getpid()
    yield row["b"], 1


def read_caller_frame():
    return sys._getframe().f_back.f_locals["row"]


def select_other_column():
    global selected_name
    selected_name = "b"


def read_selected_column(_, row):
    yield read_column(row, selected_name), 1


@pytest.mark.parametrize(
    ("mapper", "columns"),
    [
        (lambda _, row: [(row["a"], row.get("b"), row.get("c", 0))], {"a", "b", "c"}),
        (lambda key, _: [(key, 1)], set()),
        (Mapper().map_row, {"a"}),
        (read_through_helpers, {"a", "b", "c", "d"}),
        (print_column, {"a", "b"}),
        (read_selected_column, {"a"}),
        (read_directly_after_uncompiled_call, {"b"}),
        (lambda *arguments: [(arguments[1]["a"], 1)], {"a"}),
        (lambda _, row: [(row["a"], row)], None),
        (lambda key, row: [(row[key], 1)], None),
        (lambda key, row: [(row["a" + key], 1)], None),
        (lambda key, row: [(row.get("a" + key), 1)], None),
        (lambda _, row: [(row.get("a", row), 1)], None),
        (lambda _, row: [(row["a"], len(row))], None),
        (lambda _, row: [(row["a"], 1)] if row else [], None),
        (lambda _, row: [(row["a"], lambda: row["b"])], None),
        (lambda _, row: [(row["a"], locals())], None),
        (lambda _, row: [(row["a"], read_caller_frame())], None),
        (lambda *arguments: [arguments], None),
        (assign_column, None),
        (print_row, None),
        (print_wrapped_row, None),
        (print_lazily, None),
        (log_row, None),
        (raise_with_row, None),
        (assert_with_row, None),
        (read_in_finally, None),
        (read_in_later_handler, None),
        (read_in_resumed_generator, None),
        (read_in_generator_resumed_by_loop, None),
        (read_after_unreachable_uncompiled_call, None),
        (read_after_uncompiled_call, None),
        (None, None),
    ],
)
def test_used_columns_are_found_only_for_constant_lookups(mapper, columns):
    assert find_used_columns(Step(mapper=mapper), {}) == columns


def test_column_name_that_a_hook_assigns_prevents_projection():
    step = Step(mapper=read_selected_column, mapper_init=select_other_column)
    assert find_used_columns(step, {}) is None


def test_batch_mapper_columns_come_from_bytecode():
    step = Step(batch_mapper=lambda batch: (batch.column("a"), batch["b"]))
    assert find_used_columns(step, {}) == {"a", "b"}


@pytest.mark.parametrize("no_compile", [False, True])
def test_unused_column_is_not_decoded_for_a_mapper_with_helpers(tmp_path, no_compile):
    path = tmp_path / "rows.parquet"
    year_10000 = pa.array([3_000_000] * 2, pa.date32())
    pq.write_table(pa.table({"a": [1, 2], "b": ["x", "y"], "invalid": year_10000}), path)
    result = mrfast.run(mrfast.Job(mapper=print_column), path, no_compile=no_compile)
    assert list(result) == [(1, 1), (2, 1)]
