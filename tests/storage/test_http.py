"""Inputs on a web server, with and without support for byte ranges."""

import gzip

import pytest

import mrfast
from mrfast.storage import open_reader
from tests.storage.mock_server import Fault

LINES = [f"line {number}" for number in range(80_000)]
CONTENT = "\n".join(LINES).encode()


def read_lines(url):
    return [line for _, line in mrfast.run(mrfast.Job(), url, split_size="512K")]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"framing": "length"},
        {"framing": "chunked"},
        {"framing": "close"},
        {"framing": "chunked", "compresses": True},
    ],
    ids=str,
)
def test_file_is_read_with_any_framing(http, options):
    http.reset_state({"in.txt": CONTENT, "empty.txt": b""}, **options)
    assert read_lines(f"{http.get_root_url()}/in.txt") == LINES
    assert read_lines(f"{http.get_root_url()}/empty.txt") == []


@pytest.mark.parametrize("name", ["in.txt", "in.gz"])
def test_interrupted_stream_resumes_without_repeating_records(http, name):
    content = gzip.compress(CONTENT, 0) if name.endswith(".gz") else CONTENT
    http.reset_state({name: content}, framing="chunked")
    http.inject_fault(Fault("drop_mid_body", f"GET /{name}", "once"))
    assert read_lines(f"{http.get_root_url()}/{name}") == LINES
    assert http.get_fault_count() == 1


def test_stream_that_changes_between_attempts_raises_an_error(http):
    http.reset_state({"in.txt": CONTENT}, framing="length")
    http.inject_fault(Fault("drop_mid_body", "GET /in.txt", "once"))
    with open_reader(f"{http.get_root_url()}/in.txt", 4096) as file:
        assert file.read(4) == b"line"
        http.put_file("in.txt", CONTENT.upper())
        with pytest.raises(OSError, match="the content changed"):
            file.read()


def test_http_output_is_rejected(http, write_file):
    with pytest.raises(mrfast.UsageError, match="http:// URLs are read-only"):
        mrfast.run(mrfast.Job(), write_file("in.txt", "a"), output=f"{http.get_root_url()}/a/out")
