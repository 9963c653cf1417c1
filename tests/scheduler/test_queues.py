import math

import pytest

from mrfast import UsageError
from mrfast.scheduler.queues import Queue, read_queues

QUEUES_TOML = """\
[queues.nightly]
guarantee = "25%"
maximum = 6
max_jobs = 2

[queues.adhoc]
weight = 2.5
guarantee = 6
"""


@pytest.mark.parametrize(
    "content",
    [QUEUES_TOML.encode(), QUEUES_TOML.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["lf", "bom"],
)
def test_slot_counts_and_percentages_are_parsed(write_file, content):
    assert read_queues(str(write_file("q.toml", content)), 8) == [
        Queue("nightly", 1, 2, 6, 2),
        Queue("adhoc", 2.5, 6, math.inf, math.inf),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", r"no \[queues.NAME\] table"),
        ("[queue.a]", "unknown setting 'queue'"),
        ("[queues]\na = 1", "queues.a must be a table"),
        ("[queues.a\n", "line 1"),
        ("[queues.a]\nwieght = 1", "queues.a.wieght: unknown setting"),
        ("[queues.a]\nweight = 0", "queues.a.weight: 0 is not a positive number"),
        ("[queues.a]\nweight = nan", "not a positive number"),
        ("[queues.a]\nguarantee = 0.5", 'such as "25%"'),
        ("[queues.a]\nguarantee = -1", 'such as "25%"'),
        ("[queues.a]\nmaximum = 0", "maximum must be positive"),
        ("[queues.a]\nmax_jobs = 0", "at least 1"),
        ("[queues.a]\nguarantee = 3\nmaximum = 2", r"guarantee \(3\) exceeds maximum \(2\)"),
        ('[queues.a]\nguarantee = "60%"\n[queues.b]\nguarantee = 2', "4.4 slots, but --slots is 4"),
        (QUEUES_TOML.encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_file_error_names_path_and_cause(write_file, content, message):
    with pytest.raises(UsageError, match=f"q.toml.*{message}"):
        read_queues(str(write_file("q.toml", content)), 4)
