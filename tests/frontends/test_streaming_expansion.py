"""Globs in `-input`, and `${name}` in property values."""

import errno
import os
import shlex

import pytest

from mrfast.coordinator.driver import run_job
from mrfast.errors import UsageError
from mrfast.frontends.streaming.arguments import Arguments
from mrfast.frontends.streaming.globs import resolve_glob, split_paths
from mrfast.frontends.streaming.job import create_streaming_job
from mrfast.options import parse_options
from mrfast.output.committer import DirectoryOutput
from tests.frontends.streaming_cases import GLOB_FILES, GLOBS, INVALID_GLOBS, SUBSTITUTIONS


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in GLOB_FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{name}\n")


@pytest.fixture(params=["", "file:{}/", "local://{}/"], ids=["relative", "file_uri", "fsspec_url"])
def prefix(request, tmp_path):
    return request.param.format(tmp_path)


def run_streaming(*arguments):
    """Run a Streaming job, and return the text of its first part."""
    job = create_streaming_job(Arguments(arguments))
    run_job(job.plan, job.inputs, parse_options(job.options), DirectoryOutput(job.output, False))
    with open(f"{job.output}/part-00000", encoding="utf-8") as part:
        return part.read()


def read_matches(prefix, pattern):
    paths = ",".join(prefix + path for path in split_paths(pattern))
    return run_streaming("-input", paths, "-output", "out", "-mapper", "cat").split()


@pytest.mark.parametrize("pattern", GLOBS)
def test_glob_reads_the_files_that_hadoop_reads(prefix, pattern):
    assert read_matches(prefix, pattern) == GLOBS[pattern].split()


@pytest.mark.parametrize("pattern", INVALID_GLOBS)
def test_invalid_or_unmatched_glob_is_an_error(prefix, pattern):
    with pytest.raises(UsageError, match=INVALID_GLOBS[pattern]):
        read_matches(prefix, pattern)


def test_listing_error_fails_the_job(prefix, monkeypatch):
    scandir = os.scandir

    def fail_for_one_directory(path="."):
        if os.fspath(path).rstrip("/").endswith("tree/two"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", fail_for_one_directory)
    with pytest.raises(UsageError, match=r"cannot list the input .*tree/two.*Permission denied"):
        read_matches(prefix, "tree/*/g")


def test_matched_file_named_dash_is_not_stdin(tmp_path):
    (tmp_path / "-").write_text("dash\n")
    assert read_matches("", "?") == ["dash"]


def test_http_url_keeps_its_query_and_expands_groups():
    base = "http://127.0.0.1"
    assert resolve_glob(f"{base}/{{a,b}}?v=1") == [f"{base}/a?v=1", f"{base}/b?v=1"]


@pytest.mark.parametrize("line", SUBSTITUTIONS)
def test_task_environment_has_the_substituted_value(line, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    arguments = shlex.split(f"{line} -input in/a -output out -mapper 'printenv x' -reducer NONE")
    assert run_streaming(*arguments) == f"{SUBSTITUTIONS[line]}\t\n"


def test_references_in_settings_and_paths_are_substituted(tmp_path):
    line = (
        "-D name=a1 -D dot=. -D 'stream.map.output.field.separator=${dot}'"
        " -input 'in/${name}.*' -output 'out-${name}' -mapper cat"
    )
    assert run_streaming(*shlex.split(line)) == "in/a1\tlog\n"
    assert (tmp_path / "out-a1").is_dir()


def test_reference_cycle_is_an_error():
    with pytest.raises(UsageError, match="cycle"):
        run_streaming("-D", "a=${b}", "-D", "b=${a}", "-input", "in/a", "-output", "out")
