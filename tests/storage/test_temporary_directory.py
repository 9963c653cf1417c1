"""Temporary directories: their descriptors, and their removal after SIGKILL."""

import os
import subprocess
import sys

import psutil

import mrfast
from mrfast.storage.temporary_directory import TemporaryDirectory
from tests.support import make_child_environment

HOLD_RESULTS = """
import sys, mrfast
results = [mrfast.run(mrfast.Job(), [(index, 1)]) for index in range(3)]
results.pop(0).close()
print(flush=True)
sys.stdin.read()
"""


def test_live_results_share_one_descriptor():
    results = [mrfast.run(mrfast.Job(), [0])]
    descriptor_count = psutil.Process().num_fds()
    results += [mrfast.run(mrfast.Job(), [index]) for index in range(1, 8)]
    assert psutil.Process().num_fds() <= descriptor_count
    assert [list(result) for result in results] == [[(0, index)] for index in range(8)]


def test_result_directories_are_removed_only_after_their_process_is_killed(spill_directory):
    command = [sys.executable, "-c", HOLD_RESULTS]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=make_child_environment(), **pipes) as process:
        process.stdout.readline()
        TemporaryDirectory(str(spill_directory)).cleanup()
        assert len(os.listdir(spill_directory)) == 2
        process.kill()
    TemporaryDirectory(str(spill_directory)).cleanup()
    assert not os.listdir(spill_directory)
