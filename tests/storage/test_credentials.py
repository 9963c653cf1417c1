"""No command shows a password from a URL. Each URL here is rejected or used as plain text."""

import traceback

import pytest

import mrfast
from mrfast.errors import redact_credentials
from tests.support import run_cli

URL = "local://key:hunter2@bucket/x"


@pytest.mark.parametrize(
    "command",
    [
        "report URL",
        "report URL/_report.json --html",
        "report out URL",
        "run URL in.txt",
        "run job.py in.txt --workers URL",
        "run job.py in.txt --input-format URL",
        "run job.py in.txt --param URL",
        "explain URL",
        "streaming -input URL -output out -mapper cat",
        "streaming -input in.txt -output URL -mapper cat",
        "streaming -files URL -input in.txt -output out -mapper cat",
        "sort -c URL",
        "URL",
    ],
)
def test_error_does_not_show_the_password(command, write_file, tmp_path):
    write_file("job.py", "reducers = 1")
    write_file("in.txt", "a")
    completed = run_cli(*command.replace("URL", URL).split(), cwd=tmp_path)
    assert completed.returncode != 0
    assert completed.stderr
    assert "hunter2" not in completed.stderr + completed.stdout.decode()


def test_report_does_not_store_the_password(write_file, tmp_path):
    mrfast.run(
        mrfast.Job(), write_file("in.txt", "a"), output=tmp_path / "out", params={"url": URL}
    )
    assert "hunter2" not in (tmp_path / "out" / "_report.json").read_text()


@pytest.mark.parametrize(
    "call",
    [
        lambda: mrfast.read(URL),
        lambda: mrfast.run(URL, ["a"]),
        lambda: mrfast.run(mrfast.Job(), URL),
        lambda: mrfast.run(mrfast.Job(), iter("a"), output=URL),
        lambda: mrfast.run(mrfast.Job(), iter("a"), tmp_dir=URL),
    ],
)
def test_traceback_does_not_show_the_password(call):
    with pytest.raises(mrfast.UsageError) as raised:
        call()
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s3://key:a/b+c@bucket/x: denied", "s3://...@bucket/x: denied"),
        ("s3://key:123/b@bucket/x", "s3://...@bucket/x"),
        ("ftp://me:p@ss@host/x", "ftp://...@host/x"),
        ("https://token@host/x", "https://...@host/x"),
        ("https://host/x?page=2&X-Amz-Signature=abc", "https://host/x?page=2&X-Amz-Signature=..."),
        ("webhdfs://ada@host:9870/a@b", "webhdfs://ada@host:9870/a@b"),
        ("http://host:80/a@b", "http://host:80/a@b"),
    ],
)
def test_redaction_keeps_the_rest_of_a_url(text, expected):
    assert redact_credentials(text) == expected
