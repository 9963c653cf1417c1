import pytest

import mrfast
from tests.support import run_cli

JOIN = """
    import mrfast

    def map_user(_, row):
        yield int(row["id"]), row["name"]

    def map_order(_, record):
        yield record["user"], record["total"]

    inputs = {
        "users": mrfast.Job(mapper=map_user, input_format="csv"),
        "orders": mrfast.Job(mapper=map_order, input_format="jsonl"),
    }

    def reducer(_, values):
        yield next(values), sum(values)
"""
ORDERS = b'{"user": 2, "total": 5}\n{"user": 1, "total": 1}\n{"user": 2, "total": 6}\n'


def test_cli_joins_named_inputs(write_file):
    job, users = (
        write_file("join.py", JOIN),
        write_file("a=b.csv", b"Users\nid,name\n1,Ann\n2,Bo\n"),
    )
    orders = f"orders={write_file('orders', ORDERS)}"
    arguments = orders, f"users={users}", "orders=-", "--input-option", "users.skip=1"
    assert run_cli("run", job, *arguments, input=ORDERS).stdout == b"Ann\t2\nBo\t22\n"


def test_api_joins_named_inputs(write_file):
    inputs = {
        "orders": write_file("orders", ORDERS),
        "users": [{"id": n, "name": n} for n in (1, 2)],
    }
    assert dict(mrfast.run(write_file("join.py", JOIN), inputs)) == {1: 1, 2: 11}


def test_input_without_mapper_uses_job_mapper(write_file):
    def mapper(_, line):
        yield mrfast.task().input_name, line

    job = mrfast.Job(mapper=mapper, inputs={"a": mrfast.Job(), "b": lambda _, line: [(0, line)]})
    path = write_file("in", b"x\n")
    assert list(mrfast.run(job, {"b": path, "a": [path]})) == [("a", "x"), (0, "x")]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["in"], r"have names \(users, orders\); pass each input as NAME=PATH"),
        (["users=in"], "the input orders is missing"),
        (["user=in"], "no input named 'user'"),
    ],
)
def test_input_arguments_must_match_declared_names(write_file, inputs, message):
    with pytest.raises(mrfast.UsageError, match=message):
        mrfast.run(write_file("join.py", JOIN), *inputs)


def test_missing_column_error_shows_all_columns(write_file):
    job = mrfast.Job(mapper=lambda _, row: [(row["a"], row["B"])], input_format="csv")
    with pytest.raises(mrfast.JobError, match=r"record: \{'a': '1', 'b': '2'}"):
        mrfast.run(job, write_file("a.csv", b"a,b\n1,2\n"))
