"""Directories and glob patterns as input."""

import glob
import os

import pytest

import mrfast
from mrfast.formats.files import find_files
from tests.support import read_parts, run_cli

IDENTITY = mrfast.Job()


@pytest.mark.parametrize(
    "pattern",
    [
        "in/**",
        "in/**/*.txt",
        "**/b.txt",
        "in/**/**/*.txt",
        "i*/**/d[[]1]/*",
        "in/**/.h/*",
        "in/*/**",
    ],
)
def test_recursive_pattern_matches_as_the_glob_module(write_file, tmp_path, monkeypatch, pattern):
    for name in ("a.txt", "x/b.txt", "x/d[1]/b.txt", "x/.h/c.txt", "../other/e.txt"):
        write_file(f"in/{name}", "1")
    os.symlink("../other", tmp_path / "in/link")
    monkeypatch.chdir(tmp_path)
    for prefix in ("", f"{tmp_path}/"):
        expected = sorted(set(filter(os.path.isfile, glob.glob(prefix + pattern, recursive=True))))
        assert [file.name for file in find_files(prefix + pattern)] == expected


@pytest.mark.parametrize("pattern", ["in", "in/**", "in/**/*.txt", "in/x/**/a.txt"])
@pytest.mark.parametrize("target", [".", ".."])
def test_symlink_cycle_is_named(write_file, tmp_path, pattern, target):
    write_file("in/x/a.txt", "1")
    os.symlink(target, tmp_path / "in/x/loop")
    with pytest.raises(
        mrfast.UsageError, match="in/x/loop is a symlink to one of its parent directories"
    ):
        find_files(tmp_path / pattern)


@pytest.mark.parametrize("pattern", ["in", "i*", "in/subdirectory"])
def test_directory_without_files_does_not_replace_an_output(write_file, tmp_path, pattern):
    mrfast.run(IDENTITY, write_file("a", "1"), output=tmp_path / "out")
    write_file("in/subdirectory/.hidden", "2")
    with pytest.raises(mrfast.UsageError, match="no input file is in"):
        mrfast.run(IDENTITY, tmp_path / pattern, output=tmp_path / "out", overwrite=True)
    assert read_parts(tmp_path / "out") == b"0\t1\n"


def test_empty_directory_among_files_is_an_error_only_with_overwrite(write_file, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    paths = [empty, write_file("a", "1")]
    assert list(mrfast.run(IDENTITY, *paths)) == [(0, "1")]
    with pytest.raises(mrfast.UsageError, match=r"no input file is in .*empty"):
        mrfast.run(IDENTITY, *paths, output=tmp_path / "out", overwrite=True)
    with pytest.raises(mrfast.UsageError, match=r"no input file is in .*empty"):
        mrfast.run(IDENTITY, empty)


@pytest.mark.parametrize("pattern", ["in", "i*"])
def test_output_without_parts_is_a_valid_input(write_file, tmp_path, pattern):
    write_file("in/_SUCCESS", "")
    assert list(mrfast.run(IDENTITY, tmp_path / pattern)) == []


def test_streaming_accepts_an_empty_directory_unless_it_overwrites(tmp_path):
    (tmp_path / "in").mkdir()
    command = ["streaming", "-input", tmp_path / "in", "-output", tmp_path / "out"]
    assert run_cli(*command).returncode == 0
    assert "no input file is in" in run_cli(*command, "--overwrite").stderr
