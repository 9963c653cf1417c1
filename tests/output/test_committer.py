"""The commit protocol, on a file system that renames directories and on an object store."""

import errno
import os

import pytest

import mrfast
from mrfast._native import _core


@pytest.fixture(params=["", "local://"], ids=["rename", "object_store"])
def scheme(request):
    """fsspec's local:// uses the code path of an object store."""
    return request.param


@pytest.fixture
def output(tmp_path):
    return tmp_path / "parent" / "out"


def write_output(path, text, job=None):
    mrfast.run(job or mrfast.Job(), iter([text]), output=path, overwrite=True, workers=1)


def read_values(path):
    return [value for _, value in mrfast.read(path)]


@pytest.mark.parametrize(
    ("foreign_path", "message"),
    [
        ("notes", "out contains notes, which mrfast did not write"),
        ("other/notes", "out contains other, which mrfast did not write"),
        ("extra/notes", "out/extra contains notes, which mrfast did not write"),
        ("extra/_report.json", "out/extra is not an mrfast output"),
    ],
)
def test_overwrite_preserves_a_foreign_file(scheme, output, foreign_path, message):
    write_output(f"{scheme}{output}", "old", mrfast.Job(named_outputs=["extra"]))
    (output / foreign_path).parent.mkdir(exist_ok=True)
    (output / foreign_path).write_text("user data")
    with pytest.raises(mrfast.UsageError, match=message):
        write_output(f"{scheme}{output}", "new")
    assert (output / foreign_path).read_text() == "user data"
    assert os.listdir(output.parent) == ["out"]


def test_file_created_during_the_job_prevents_the_overwrite(scheme, output):
    def create_foreign_file(key, value):
        (output / "notes").write_text("user data")
        yield key, value

    write_output(f"{scheme}{output}", "old")
    with pytest.raises(mrfast.JobError, match="out contains notes"):
        write_output(f"{scheme}{output}", "new", mrfast.Job(mapper=create_foreign_file))
    assert read_values(output) == ["old"]
    assert os.listdir(output.parent) == ["out"]


def test_bad_records_are_published_with_named_outputs(scheme, output):
    job = mrfast.Job(mapper=lambda _, line: [(int(line), 1)], named_outputs=["extra"])
    result = mrfast.run(job, iter(["1", "x"]), output=f"{scheme}{output}", max_bad_records=1)
    expected_names = ["_SUCCESS", "_bad_records.jsonl", "_report.json", "extra", "main"]
    assert sorted(os.listdir(output)) == expected_names
    assert [entry["record"] for entry in result.bad_records()] == ["x"]


@pytest.fixture
def without_atomic_exchange(monkeypatch):
    def reject_exchange(*_):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr(_core, "exchange_paths", reject_exchange)


@pytest.mark.usefixtures("without_atomic_exchange")
def test_overwrite_without_atomic_exchange_uses_two_renames(output):
    write_output(output, "old")
    write_output(output, "new")
    assert read_values(output) == ["new"]
    assert os.listdir(output.parent) == ["out"]


@pytest.mark.usefixtures("without_atomic_exchange")
def test_failed_second_rename_restores_the_earlier_output(output, monkeypatch):
    write_output(output, "old")
    rename = os.rename

    def fail_for_new_output(source, target):
        if os.path.basename(source) == "output":
            raise OSError(errno.EIO, "injected failure", source)
        rename(source, target)

    monkeypatch.setattr(os, "rename", fail_for_new_output)
    with pytest.raises(mrfast.JobError, match="injected failure"):
        write_output(output, "new")
    assert read_values(output) == ["old"]
    assert os.listdir(output.parent) == ["out"]
