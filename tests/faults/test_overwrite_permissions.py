"""Replacing an output never gives anyone access that the old output denied."""

import os
import shutil
import stat
import struct

import pytest

import mrfast
from mrfast._native import _core
from tests.support import CLI_COMMAND, run_cli, run_command

OWNER, GROUP, READER = 4001, 4002, 4003
ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can choose any owner")


@pytest.fixture(autouse=True)
def permissive_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.fixture
def run_job(write_file, tmp_path):
    """Return a function that writes or replaces the output directory, and returns its path."""

    def write_output(lines="1\n2\n", named_outputs=(), **options):
        job = mrfast.Job(mapper=lambda _, line: [(int(line), 1)], named_outputs=named_outputs)
        mrfast.run(job, write_file("in", lines), output=tmp_path / "out", overwrite=True, **options)
        return tmp_path / "out"

    return write_output


def get_permissions(path):
    status = path.stat()
    acls = {name: os.getxattr(path, name) for name in os.listxattr(path) if "acl" in name}
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), acls


def get_tree_permissions(root):
    return {path: get_permissions(path) for path in (root, *root.rglob("*"))}


def get_modes(paths):
    return [stat.S_IMODE(path.stat().st_mode) for path in sorted(paths)]


def set_acl(path, name, user_bits):
    """Set user::rwx, user:READER:user_bits, group::---, mask::r-x, other::r-x."""
    entries = (1, 7, -1), (2, user_bits, READER), (4, 0, -1), (16, 5, -1), (32, 5, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, name, acl)
    except OSError as error:
        pytest.skip(f"cannot set a POSIX ACL: {error}")


def test_every_path_has_its_permissions_before_it_becomes_visible(run_job, monkeypatch):
    options = {"lines": "1\nbad\n", "named_outputs": ["extra"], "max_bad_records": 1}
    output = run_job(**options)
    for index, path in enumerate(get_tree_permissions(output)):
        if os.geteuid() == 0:
            os.chown(path, OWNER, GROUP + index)
        path.chmod(0o2710 if path.is_dir() else 0o600 | index % 2 * 0o040)
    expected = get_tree_permissions(output)
    exchange_paths, observed = _core.exchange_paths, []

    def observe_exchange(new, old):
        assert stat.S_IMODE(os.stat(os.path.dirname(new)).st_mode) & 0o077 == 0
        exchange_paths(new, old)
        observed.append(get_tree_permissions(output))

    monkeypatch.setattr(_core, "exchange_paths", observe_exchange)
    run_job(**options)
    assert observed == [expected]


def test_new_files_get_intersection_of_old_modes(run_job):
    output = run_job(reducers=2)
    (output / "part-00000").chmod(0o664)
    (output / "part-00001").chmod(0o640)
    run_job("1\nbad\n", reducers=3, max_bad_records=1, output_format="csv")
    assert get_modes([*output.glob("part-*"), output / "_bad_records.jsonl"]) == [0o640] * 4


def test_mode_of_removed_subdirectory_restricts_new_files(run_job):
    output = run_job(named_outputs=["extra"])
    (output / "main").chmod(0o750)
    run_job()
    assert get_modes(output.glob("part-*")) == [0o640]
    run_job(named_outputs=["other"])
    assert get_modes(output.glob("*/part-*")) == [0o640] * 2


def test_acls_are_kept_and_none_is_inherited(run_job, tmp_path):
    output = run_job()
    set_acl(output, ACCESS_ACL, 0)
    set_acl(output, DEFAULT_ACL, 0)
    set_acl(output / "part-00000", ACCESS_ACL, 4)
    expected = get_tree_permissions(output)
    set_acl(tmp_path, DEFAULT_ACL, 7)
    assert get_tree_permissions(run_job()) == expected


def test_sort_keeps_the_acl_of_its_output(write_file):
    path = write_file("lines", "b\na\n")
    set_acl(path, ACCESS_ACL, 4)
    expected = get_permissions(path)
    assert run_cli("sort", path, "-o", path).returncode == 0
    assert (path.read_text(), get_permissions(path)) == ("a\nb\n", expected)


@requires_root
@pytest.mark.skipif(not shutil.which("setpriv"), reason="setpriv is not installed")
@pytest.mark.parametrize(
    ("groups", "has_acl", "old_mode", "expected_group", "expected_mode"),
    [
        (f"{GROUP}", False, 0o660, GROUP, 0o660),
        ("0", False, 0o660, 0, 0o600),
        ("0", False, 0o606, 0, 0o600),
        ("0", False, 0o664, 0, 0o644),
        ("0", True, 0o644, 0, 0o600),
    ],
)
def test_permissions_are_not_widened_without_cap_chown(
    groups, has_acl, old_mode, expected_group, expected_mode, run_job, write_file
):
    output = run_job()
    paths = output / "part-00000", write_file("sorted", "")
    for path in paths:
        os.chown(path, OWNER, GROUP)
        if has_acl:
            set_acl(path, ACCESS_ACL, 0)
        path.chmod(old_mode)
    prefix = (
        "setpriv",
        "--bounding-set=-chown",
        "--inh-caps=-chown",
        f"--groups={groups}",
        *CLI_COMMAND,
    )
    job, lines = write_file("job.py", "def mapper(_, line): yield line, 1"), write_file("in", "a\n")
    for arguments in ("run", job, "-o", output, "--overwrite"), ("sort", "-o", paths[1]):
        process = run_command(*prefix, *arguments, lines)
        assert process.returncode == 0, process.stderr
    assert list(map(get_permissions, paths)) == [(0, expected_group, expected_mode, {})] * 2


@pytest.mark.parametrize("directory", ["", "extra"])
def test_read_only_output_is_rejected_before_the_job_runs(directory, run_job, write_file, tmp_path):
    prefix = ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if os.geteuid() == 0 else ()
    if prefix and not shutil.which("setpriv"):
        pytest.skip("setpriv is not installed")
    output = run_job(named_outputs=["extra"])
    (output / directory).chmod(0o555)
    job = write_file("job.py", "def mapper(_, line): yield line, 1")
    process = run_command(
        *prefix, *CLI_COMMAND, "run", job, tmp_path / "in", "-o", output, "--overwrite"
    )
    assert process.returncode == 2
    assert f"no write permission on {output / directory}" in process.stderr
    assert list(mrfast.read(output)) == [("1", "1"), ("2", "1")]
    assert not list(tmp_path.glob(".mrfast-*"))
