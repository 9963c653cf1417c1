import json
import os
import random
from html.parser import HTMLParser

import pytest

import mrfast
from mrfast.cli.report.recommendations import list_recommendations
from mrfast.coordinator.driver import run_job
from mrfast.options import parse_options
from mrfast.output.committer import DirectoryOutput
from mrfast.planner.logical_plan import build_logical_plan
from tests.support import TINY_BUDGET, run_cli

MARKUP = '</td><script>alert("x")</script>\x1b[2J'


def mapper(offset, line):
    if offset == 0 and mrfast.task().attempt == 1:
        os._exit(1)
    mrfast.count(MARKUP + "\udce9")
    yield MARKUP if random.random() < 2 and offset % 4 else line, "x" * 30


def reducer(key, values):
    yield len(key), sum(1 for _ in values)


@pytest.fixture(scope="module")
def skewed_output(tmp_path_factory):
    """The output of a job with a hot key, a retry and a mapper that does not compile."""
    directory = tmp_path_factory.mktemp("report")
    data = directory / os.fsdecode(b"caf\xe9.txt")
    data.write_text("".join(f"{number % 5000:04}\n" for number in range(60_000)))
    url = "x://me:s3cret@place/path?key=s3cret"
    job, out = mrfast.Job(mapper=mapper, reducer=reducer), directory / "<b>out"
    mrfast.run(job, data, output=out, workers=2, params={"token": "s3cret"}, queue=url)
    return out


def load_report(directory):
    return json.loads((directory / "_report.json").read_text())


def test_report_file_records_attempts_and_heaviest_keys(skewed_output):
    report = load_report(skewed_output)
    assert (report["format"], report["version"]) == ("mrfast-report", 1)
    assert (report["options"]["workers"], report["options"]["params"]) == (2, ["token"])
    assert report["options"]["queue"] == "x://place/path"
    assert "s3cret" not in json.dumps(report)
    first, second = (
        attempt
        for attempt in report["attempts"]
        if (attempt["phase"], attempt["task"]) == ("map", 0)
    )
    assert (first["state"], first["reason"]) == ("failed", "its process exited with status 1")
    assert 0 <= first["start"] < first["end"] <= second["start"] < second["end"] < report["seconds"]
    assert second["peak_memory"] > 1 << 20
    succeeded = [
        attempt
        for attempt in report["attempts"]
        if (attempt["phase"], attempt["state"]) == ("map", "succeeded")
    ]
    assert sum(attempt["bytes_read"] for attempt in succeeded) == 300_000
    assert sum(attempt["spills"] for attempt in succeeded) == report["counters"]["SPILLS"]
    (step,) = report["steps"]
    assert step["functions"]["mapper"]["calls"] == {"interpreted": 60_000}
    assert step["functions"]["mapper"]["not_compiled"].startswith("test_report.py, line ")
    assert step["heavy_keys"][:2] == [
        {"key": repr(MARKUP), "bytes": 45_000 * 31},
        {"key": "'0000'", "bytes": 12 * 31},
    ]
    assert sum(step["partitions"]) == pytest.approx(60_000 * 31, rel=0.1)


def test_text_report_has_recommendations(skewed_output):
    text = " ".join(run_cli("report", skewed_output).stdout.decode().split())
    assert text.startswith("60,000 records (293.0 KiB) in")
    assert "100% of the mapper's calls ran in CPython" in text
    assert f"The key {MARKUP!r} is hot" in text
    assert "1 attempt failed" in text
    assert "\x1b" not in text


class PageParser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)


def test_html_report_is_self_contained_and_escapes_text(skewed_output, tmp_path):
    assert run_cli("report", skewed_output, "--html", tmp_path / "page.html").returncode == 0
    assert (
        run_cli("report", skewed_output, "--html").stdout == (tmp_path / "page.html").read_bytes()
    )
    page = PageParser((tmp_path / "page.html").read_text())
    assert not page.tags & {"script", "b", "link", "img"}
    assert not {name for name, _ in page.attributes} & {"src", "href"}
    assert {repr(MARKUP), "<b>out", "worker 1", "Partition sizes"} <= set(page.texts)
    tooltips = [value for name, value in page.attributes if name == "title"]
    assert len(tooltips) == len(load_report(skewed_output)["attempts"])


def test_html_option_does_not_overwrite_part_file(skewed_output):
    before = (skewed_output / "part-00000").read_bytes()
    assert run_cli("report", skewed_output, "--html", skewed_output / "part-00000").returncode == 2
    assert (skewed_output / "part-00000").read_bytes() == before


def test_unknown_attempt_state_is_rejected(skewed_output, write_file):
    text = (skewed_output / "_report.json").read_text().replace("succeeded", "Done")
    assert "has the state 'Done'" in run_cli("report", write_file("report.json", text)).stderr


@pytest.mark.parametrize("has_shuffle", [False, True])
def test_empty_two_step_job_has_no_recommendations(write_file, tmp_path, has_shuffle):
    job = mrfast.Job(steps=[mrfast.Job(reducer=reducer if has_shuffle else None)] * 2)
    mrfast.run(job, write_file("in.txt", ""), output=tmp_path / "out")
    assert b"step 2 map" in run_cli("report", tmp_path / "out").stdout
    assert b"No recommendations" in run_cli("report", tmp_path / "out", "--html").stdout


def test_recommendations_cover_merges_skew_and_bad_records(write_file, tmp_path):
    job = mrfast.Job(
        mapper=lambda offset, line: [(offset, "x" * 1000 * int(line))],
        reducers=3,
        partitioner=lambda key, count: 0,
    )
    inputs, options = (
        [write_file("in.txt", "1\n" * 1200 + "x\n")],
        parse_options({"max_bad_records": 1}),
    )
    out, budget = (
        DirectoryOutput(str(tmp_path / "out"), False),
        TINY_BUDGET._replace(task_memory=200_000),
    )
    run_job(build_logical_plan(job), inputs, options, out, budget)
    skew, merges, skipped = list_recommendations(load_report(tmp_path / "out"))
    assert skew.startswith("The largest partition has 1.2 MiB")
    assert "merge passes" in merges
    assert "skipped 1 bad record" in skipped


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ("[]", "is not an mrfast report"),
        ('{"format": "mrfast-re', "is not an mrfast report"),
        ('{"format": "mrfast-report", "version": 2}', "has version 2"),
        ('{"format": "mrfast-report", "version": 1, "steps": 3}', "is corrupt"),
    ],
)
def test_invalid_report_file_is_usage_error(write_file, tmp_path, content, message):
    if content is not None:
        write_file("_report.json", content)
    process = run_cli("report", tmp_path)
    assert process.returncode == 2
    assert message in process.stderr
