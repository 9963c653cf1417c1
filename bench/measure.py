"""Runs one command as a separate process, and measures its time or its peak memory and disk use."""

import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.case import Command

ROOT = Path(__file__).resolve().parent.parent
SAMPLE_INTERVAL_SECONDS = (
    0.01  # no process touches more than about 20 MB of new memory in this time
)
# Proportional sizes count a page once however many forks share it. Linux reports shared anonymous
# mappings as Shmem.
ANONYMOUS_KB = re.compile(r"^Pss_(?:Anon|Shmem): +(\d+)", re.MULTILINE)


class CommandError(Exception):
    """A command did not exit with status 0."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    # Both peaks are 0 unless `sample_usage` was set.
    peak_bytes: int
    peak_disk_bytes: int


def measure_anonymous_bytes(root: psutil.Process) -> int:
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(OSError):  # the process has exited
            rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            total += sum(map(int, ANONYMOUS_KB.findall(rollup)))
    return total * 1024


def measure_disk_bytes(directory: Path) -> int:
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(OSError):  # the file was deleted
                total += os.stat(os.path.join(parent, name)).st_blocks * 512
    return total


def sample_peak_usage(child: subprocess.Popen[bytes], directory: Path) -> tuple[int, int]:
    root, peak, peak_disk = psutil.Process(child.pid), 0, 0
    while child.poll() is None:
        start_time = time.perf_counter()
        peak = max(peak, measure_anonymous_bytes(root))
        peak_disk = max(peak_disk, measure_disk_bytes(directory))
        # A sample walks the page tables, so a large tree is sampled less often: a tenth of a core
        # at most.
        time.sleep(max(SAMPLE_INTERVAL_SECONDS, 9 * (time.perf_counter() - start_time)))
    return peak, max(peak_disk, measure_disk_bytes(directory))


def describe_failure(status: int, log: str) -> str:
    if re.search(
        "out of memory|MemoryError|memory allocation|memory exhausted", log, re.IGNORECASE
    ):
        return "out of memory"
    exit_reason = (
        f"killed by {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
    )
    return ": ".join([exit_reason, *log.strip().splitlines()[-1:]])


def measure_command(command: Command, tmp_directory: Path, *, sample_usage: bool) -> Sample:
    """Run `command` until it exits. Disk use is the size of the parent of `tmp_directory`.

    Sampling competes with the command for CPU time, so timed runs disable `sample_usage`.
    """
    env = {**os.environ, "TMPDIR": str(tmp_directory)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # the warm-up run caches each engine's bytecode
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start_time = time.perf_counter()
        child = subprocess.Popen(
            command,
            cwd=ROOT,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )
        try:
            peaks = sample_peak_usage(child, tmp_directory.parent) if sample_usage else (0, 0)
            status = child.wait()
            seconds = time.perf_counter() - start_time
        finally:
            with suppress(ProcessLookupError):  # a surviving child would slow the next run
                os.killpg(child.pid, signal.SIGKILL)
        if status:
            log.seek(0)
            raise CommandError(describe_failure(status, log.read()))
    return Sample(seconds, *peaks)
