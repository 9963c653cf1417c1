import os

import pytest

from mrfast.options import parse_options
from mrfast.system import machine
from mrfast.tasks.memory_budget import make_budget


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/job\n",
            "sys/fs/cgroup/pod/memory.max": "300000000\n",
            "sys/fs/cgroup/pod/job/memory.max": "max\n",
            "sys/fs/cgroup/pod/cpu.max": "max 100000\n",
            "sys/fs/cgroup/pod/job/cpu.max": "50000 100000\n",
        },
        {
            "proc/self/cgroup": "3:cpu,cpuacct:/job\n2:memory:/job\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "300000000\n",
            "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "100000\n",
            "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
        },
        {
            "proc/self/cgroup": "0::/pod/job\n",
            "sys/fs/cgroup/pod/memory.high": "300000000\n",
            "sys/fs/cgroup/pod/job/memory.high": "max\n",
            "sys/fs/cgroup/pod/job/memory.max": "400000000\n",
            "sys/fs/cgroup/pod/job/cpu.max": "50000 100000\n",
        },
    ],
    ids=["v2", "v1", "v2-memory-high"],
)
def test_cgroup_files_limit_cores_and_memory(write_file, tmp_path, files):
    for name, text in files.items():
        write_file(name, text)
    assert (machine.get_core_count(str(tmp_path)), machine.get_memory_limit(str(tmp_path))) == (
        1,
        300_000_000,
    )


def test_worker_count_follows_cpu_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert make_budget(parse_options({})).worker_count == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_memory_limit_caps_worker_count():
    assert make_budget(parse_options({"memory": "128M", "workers": 16})).worker_count == 2


def test_spill_directory_is_not_on_tmpfs(monkeypatch):
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    assert machine.is_memory_backed("/dev/shm")
    assert not machine.is_memory_backed(machine.find_spill_directory())
