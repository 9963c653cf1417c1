import os
import subprocess
import tempfile

import pytest

from tests.support import CLI_COMMAND, make_child_environment


@pytest.fixture
def socket_path(monkeypatch):
    # tmp_path is unsuitable: a socket path must be short and accessible to other users.
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.chmod(directory, 0o755)
        path = os.path.join(directory, "socket")
        monkeypatch.setenv("MRFAST_SCHEDULER", path)
        yield path


@pytest.fixture
def spawn_command():
    """A function that starts an mrfast command, which is killed after the test."""
    processes = []

    def spawn_command(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [*CLI_COMMAND, *map(str, arguments)]
        processes.append(subprocess.Popen(command, env=make_child_environment(), **pipes))
        return processes[-1]

    yield spawn_command
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def start_scheduler(socket_path, spawn_command):
    """A function that starts a scheduler and waits until it listens."""

    def start_scheduler(*arguments):
        process = spawn_command("scheduler", *arguments)
        assert "scheduling" in process.stderr.readline()
        return process

    return start_scheduler
