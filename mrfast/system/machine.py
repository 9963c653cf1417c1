"""Queries the resources of this process: CPU affinity, cgroup limits, mounts and memory use."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress


def _read_file(path: str) -> str:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read())
    return ""


def _list_cgroup_directories(controller: str, root: str) -> Iterator[str]:
    """Yield the cgroup of this process and its ancestors, since each may set a limit."""
    for line in _read_file(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        parts = [part for part in group.split("/") if part]
        for depth in range(len(parts) + 1):
            yield os.path.join(f"{root}/sys/fs/cgroup", controllers, *parts[:depth])


def get_core_count(root: str = "") -> int:
    limits = [len(os.sched_getaffinity(0))]
    for directory in _list_cgroup_directories("cpu", root):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        quota = " ".join(_read_file(f"{directory}/{name}") for name in names).split()
        if len(quota) == 2 and quota[0].isdecimal():
            limits.append(-(-int(quota[0]) // int(quota[1])))
    return min(limits)


def get_memory_limit(root: str = "") -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for directory in _list_cgroup_directories("memory", root):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            if (limit := _read_file(f"{directory}/{name}").strip()).isdecimal():
                limits.append(int(limit))
    return min(limits)


def is_memory_backed(directory: str) -> bool:
    """Whether files in `directory` are stored in RAM."""
    return _has_file_system(directory, ("tmpfs", "ramfs"))


def is_network_file_system(directory: str) -> bool:
    """Whether `directory` is on a file system that other machines may mount."""
    file_system_types = (
        "nfs",
        "lustre",
        "gpfs",
        "beegfs",
        "ceph",
        "cifs",
        "smb",
        "wekafs",
        "panfs",
        "fuse.",
    )
    return _has_file_system(directory, file_system_types)


def _has_file_system(directory: str, file_system_types: tuple[str, ...]) -> bool:
    device = os.stat(directory).st_dev
    device_id = f"{os.major(device)}:{os.minor(device)}"
    return any(
        line.split()[2] == device_id and line.partition(" - ")[2].startswith(file_system_types)
        for line in _read_file("/proc/self/mountinfo").splitlines()
    )


def find_spill_directory() -> str:
    """Return the first writable temporary directory, preferring one that is not in RAM."""
    candidates = os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", os.path.expanduser("~/.cache")
    writable = [directory for directory in candidates if os.access(directory, os.W_OK)] or ["/tmp"]
    return next(
        (directory for directory in writable if not is_memory_backed(directory)), writable[0]
    )


def count_threads() -> int:
    """Return the thread count of this process, including threads of native libraries."""
    return len(os.listdir("/proc/self/task"))


def get_anonymous_memory() -> int:
    """Return the resident bytes of this process that are not backed by files."""
    resident, file_backed = map(int, _read_file("/proc/self/statm").split()[1:3])
    return (resident - file_backed) * resource.getpagesize()


def get_peak_memory() -> int:
    """Return the peak resident bytes of this process since `reset_peak_memory`."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def reset_peak_memory() -> None:
    with suppress(OSError), open("/proc/self/clear_refs", "wb") as file:
        file.write(b"5")


def is_zombie(pid: int) -> bool:
    """Whether the process `pid` has exited and has not been reaped."""
    return _read_file(f"/proc/{pid}/stat").rpartition(")")[2].startswith(" Z")
