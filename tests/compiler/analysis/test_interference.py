"""A compiled mapper observes the changes that its combiner or partitioner makes."""

import json

import pytest

import mrfast

LINES = "".join(f"key{number}\n" for number in range(60_000))
PRELUDE = """
import logging, os, types
phase, seen, nested = 0, set(), {"flags": [0]}
flags, settings, weights = nested["flags"], types.SimpleNamespace(phase=0), {"a": 1}
call_count = 0
def create_closures():
    value = 0
    def get_value(): return value
    def set_value():
        nonlocal value
        value = 1
    return get_value, set_value
get_value, set_value = create_closures()
reducers = 2
def reducer(key, values): yield key, max(values)[0]
"""
ROLES = {
    "combiner": "def combiner(key, values):\n {}\n yield key, max(values)\n",
    "partitioner": "def partitioner(key, count):\n {}\n return len(key) % count\n",
}


def run_job(write_file, role, statement, expression, **options):
    # Each key has two large values, so the table fills and the combiner runs during the input.
    mapper = f"def mapper(_, line):\n for _ in 'ab': yield line, ({expression}, 'x' * 300)\n"
    job = write_file("job.py", PRELUDE + mapper + ROLES[role].format(statement))
    return mrfast.run(job, write_file("in.txt", LINES), memory="64M", workers=1, **options)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("statement", "expression"),
    [
        ("global phase; phase = 1", "phase"),
        ("seen.add(1)", "len(seen)"),
        ("flags[0] = 1", "nested['flags'][0]"),
        ("settings.phase = 1", "settings.phase"),
        ("setattr(settings, 'pha' + 'se', 1)", "settings.phase"),
        ("set_value()", "get_value()"),
        ("os.environ['JOB_PHASE'] = '1'", "int(os.environ.get('JOB_PHASE', '0'))"),
    ],
)
def test_mapper_observes_change_by_interleaved_function(role, statement, expression, write_file):
    assert {value for _, value in run_job(write_file, role, statement, expression)} == {0, 1}


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    "statement",
    ["weights['a']", "global call_count; call_count += 1", "logging.getLogger('job').info(key)"],
)
def test_mapper_stays_native_if_its_constants_are_unchanged(role, statement, write_file, tmp_path):
    output = tmp_path / "output"
    run_job(write_file, role, statement, "weights.get(line[0], phase)", output=output)
    report = json.loads((output / "_report.json").read_text())
    assert report["steps"][0]["functions"]["mapper"]["calls"] == {"native": LINES.count("\n")}
