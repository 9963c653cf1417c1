"""When the JIT compiles, how it widens its code, and how it uses the code cache."""

import decimal
import fcntl
import os
import signal
import sys

import pytest

from mrfast.compiler.compiled import JitSettings
from mrfast.compiler.errors import STRICT_VARIABLE
from mrfast.compiler.jit import code_cache, driver, tiering
from mrfast.compiler.jit.code_cache import DIRECTORY_VARIABLE, open_code_cache
from tests.compiler.differential import assert_matches_cpython, build_mapper_source

# The counter ends each record in the VM's outer loop, where the tier can change.
SOURCE = build_mapper_source("mrfast.count('records')\nyield key, value * 2")
LOOP_SOURCE = build_mapper_source("""
    total = 0
    for number in range(value):
        total = (total + number) & 0xFFFF
    yield key, total
""")


@pytest.fixture(autouse=True)
def cache_directory(monkeypatch, tmp_path):
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path / "user"))
    return tmp_path / "user" / "machine-code"


@pytest.fixture(autouse=True)
def compile_in_process(request, monkeypatch):
    if "child" not in request.node.name:
        monkeypatch.setattr(driver, "compile_in_child", driver.compile_graph)


def run_mapper(values=range(100), source=SOURCE, job_directory=None, remaining_ratio=None):
    """Compare with CPython, and return the function. The JIT is eager without `remaining_ratio`."""
    jit = JitSettings(lambda: remaining_ratio or 1, job_directory and str(job_directory))
    jit.is_eager = remaining_ratio is None
    return assert_matches_cpython(source, values, jit=jit).compiled


def get_counts(compiled):
    """Return the numbers of compilations and cache hits, provided that machine code ran."""
    assert compiled.machine_code_count > 0
    return compiled.compilation_count, compiled.cache_hit_count


def list_entries(directory):
    return [path for path in directory.iterdir() if not path.suffix]


@pytest.mark.parametrize(("remaining_ratio", "compilation_count"), [(0.01, 0), (10_000, 1)])
def test_compilation_requires_enough_remaining_input(remaining_ratio, compilation_count):
    compiled = run_mapper([1000] * 400, LOOP_SOURCE, remaining_ratio=remaining_ratio)
    assert compiled.compilation_count == compilation_count
    assert (compiled.machine_code_count > 200) == bool(compilation_count)


@pytest.mark.parametrize("later_value", [0.5, "a", 2**62], ids=["type", "no rule", "overflow"])
def test_failing_guard_is_widened(later_value):
    compiled = run_mapper([1] * 10 + [later_value, 1] * 100)
    assert compiled.compilation_count in (2, 3)
    assert compiled.machine_code_count > 200


def test_mutation_of_persistent_list_is_widened_to_a_call():
    source = build_mapper_source(
        "items.append(value)\nitems[0] = key\nyield key, len(items)",
        "items = []\ndef final():\n    return items",
    )
    compiled = run_mapper(source=source)
    assert compiled.has_persistent_state
    assert compiled.machine_code_count > 90


def test_decimal_context_that_becomes_exact_is_guarded():
    source = build_mapper_source(
        """
        if key in (0, 50):
            decimal.getcontext().prec = 3 if key else 28
        mrfast.count("records")
        yield key, value * value
        """,
        "decimal.getcontext().prec = 3",
    )
    with decimal.localcontext():
        assert run_mapper([decimal.Decimal("1.2345")] * 100, source).machine_code_count > 40


def test_widening_is_bounded():
    branches = "\n".join(f"if value == {number}: yield key, key * {number}" for number in range(9))
    source = build_mapper_source(f"mrfast.count('records')\n{branches}")
    compiled = run_mapper([number for number in range(9) for _ in range(10)], source)
    assert compiled.compilation_count == tiering.MAX_COMPILATIONS
    assert 30 < compiled.machine_code_count < 50


def test_cached_code_for_other_types_is_widened_for_both():
    assert get_counts(run_mapper([1] * 50)) == (1, 0)
    assert get_counts(run_mapper([0.5] * 50)) == (1, 1)
    compiled = run_mapper([1, 0.5] * 25)
    assert get_counts(compiled) == (0, 1)
    assert not compiled.vm.get_restart_counts()


def test_cache_key_distinguishes_numbers_and_shares_code_between_strings():
    for constant, expected in (("2", (1, 0)), ("3", (1, 0)), ("'a'", (1, 0)), ("'b'", (0, 1))):
        source = SOURCE.replace("value * 2", constant)
        assert get_counts(run_mapper(source=source)) == expected


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: data[:20],
        lambda data: data[:-1],
        lambda data: data[:60] + bytes([data[60] ^ 1]) + data[61:],
    ],
    ids=["empty", "truncated checksum", "truncated payload", "flipped bit"],
)
def test_corrupt_entry_is_replaced(cache_directory, corrupt):
    run_mapper()
    (entry,) = list_entries(cache_directory)
    entry.write_bytes(corrupt(entry.read_bytes()))
    assert [get_counts(run_mapper()) for _ in range(2)] == [(1, 0), (0, 1)]


def test_entry_is_rejected_if_renamed_writable_by_others_or_a_symlink(cache_directory):
    with open_code_cache(None) as cache:
        for key in ("valid", "original", "shared", "linked"):
            cache.write_entry(key, b"payload")
        (cache_directory / "original").rename(cache_directory / "renamed")
        (cache_directory / "shared").chmod(0o620)
        target = (cache_directory / "linked").rename(cache_directory.parent / "target")
        (cache_directory / "linked").symlink_to(target)
        assert cache.read_entry("valid") == b"payload"
        assert not any(map(cache.read_entry, ("renamed", "shared", "linked")))


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_directory_that_others_can_write_is_not_used(cache_directory, tmp_path, mode):
    run_mapper()
    assert cache_directory.stat().st_mode & 0o777 == 0o700
    cache_directory.chmod(mode)
    counts = [get_counts(run_mapper(job_directory=tmp_path / "job")) for _ in range(2)]
    assert counts == [(1, 0), (0, 1)]
    assert len(list_entries(tmp_path / "job" / "machine-code")) == 1


def test_directory_of_another_user_is_not_used(monkeypatch):
    assert get_counts(run_mapper()) == (1, 0)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert get_counts(run_mapper()) == (1, 0)


@pytest.mark.parametrize(
    ("xdg_cache_home", "home", "expected"),
    [
        ("{root}/xdg", "{root}/home", ["xdg/mrfast/machine-code"]),
        ("relative", "{root}/home", ["home/.cache/mrfast/machine-code"]),
        ("", "relative", []),
    ],
)
def test_default_directory_is_absolute(monkeypatch, tmp_path, xdg_cache_home, home, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(DIRECTORY_VARIABLE)
    monkeypatch.setenv("XDG_CACHE_HOME", xdg_cache_home.format(root=tmp_path))
    monkeypatch.setenv("HOME", home.format(root=tmp_path))
    with open_code_cache(None):
        created = tmp_path.rglob("machine-code")
        assert [str(path.relative_to(tmp_path)) for path in created] == expected


def test_least_recently_used_entries_are_evicted(monkeypatch, cache_directory):
    monkeypatch.setattr(code_cache, "MAX_CACHE_BYTES", 3 * code_cache.MIN_FILE_BYTES)
    with open_code_cache(None) as cache:
        for timestamp, key in enumerate("abc"):
            cache.write_entry(key, b"payload")
            os.utime(cache_directory / key, (timestamp, timestamp))
        assert cache.read_entry("a")
        cache.write_entry("d", b"payload")
    assert sorted(os.listdir(cache_directory)) == ["a", "c", "d"]


def test_task_stays_in_the_vm_while_another_one_compiles(cache_directory):
    run_mapper()
    (entry,) = list_entries(cache_directory)
    with open(entry.with_suffix(".lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert get_counts(run_mapper()) == (0, 1)
        entry.unlink()
        compiled = run_mapper()
        assert (compiled.compilation_count, compiled.machine_code_count) == (0, 0)
    assert get_counts(run_mapper()) == (1, 0)


@pytest.mark.filterwarnings("error")
def test_child_compiles_although_sigchld_is_ignored():
    previous_handler = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert get_counts(run_mapper()) == (1, 0)
    finally:
        signal.signal(signal.SIGCHLD, previous_handler)


@pytest.mark.parametrize(
    ("fail", "reason"),
    [
        (lambda *_: os.kill(os.getpid(), signal.SIGKILL), "ended without a result"),
        (lambda *_: sys.exit(), "ended without a result"),
        (lambda *_: 1 // 0, "ZeroDivisionError"),
    ],
)
def test_failure_in_child_leaves_the_function_in_the_vm(monkeypatch, fail, reason):
    monkeypatch.delenv(STRICT_VARIABLE)
    monkeypatch.setattr(driver, "compile_graph", fail)
    compiled = run_mapper()
    assert compiled.machine_code_count == 0
    assert reason in compiled.jit_failure_reason
