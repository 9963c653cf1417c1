"""A real Dask scheduler and worker processes, on loopback only. The tests use it too."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parent.parent
# Even with no dashboard, each process serves a health endpoint over HTTP.
_LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
START_TIMEOUT_SECONDS = 60


class DaskCluster:
    def __init__(self, workers: int, port: int = 0) -> None:
        self._directory = tempfile.TemporaryDirectory()
        self.processes: list[subprocess.Popen[bytes]] = []  # the scheduler is the first
        self._worker_count = workers
        self._port = port

    def __enter__(self) -> Self:
        from distributed import Client

        try:
            self._scheduler_file = Path(self._directory.name, "scheduler.json")
            self._start_process("scheduler", "--port", str(self._port))
            for _ in range(self._worker_count):
                self.add_worker()
            self.address = self._wait_for_address()
            self.client = Client(self.address, set_as_default=False)
            if self._worker_count:
                self.client.wait_for_workers(self._worker_count, START_TIMEOUT_SECONDS)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _wait_for_address(self) -> str:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while True:
            try:
                return str(json.loads(self._scheduler_file.read_bytes())["address"])
            except (FileNotFoundError, ValueError):
                if time.monotonic() > deadline or self.processes[0].poll() is not None:
                    raise
                time.sleep(0.05)

    def add_worker(self, *arguments: str, environment: Mapping[str, str] = {}) -> None:
        """Start a worker with one thread. The worker joins the cluster asynchronously."""
        worker_options = "--no-nanny", "--nthreads", "1", "--local-directory", self._directory.name
        self._start_process("worker", *worker_options, *arguments, environment=environment)

    def _start_process(self, *arguments: str, environment: Mapping[str, str] = {}) -> None:
        defaults = {
            "PYTHONPATH": os.environ.get("PYTHONPATH", str(ROOT)),
            "DASK_LOGGING__DISTRIBUTED": "error",
        }
        self.processes.append(
            subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "dask",
                    *arguments,
                    *_LOOPBACK,
                    "--scheduler-file",
                    self._scheduler_file,
                ],
                cwd=self._directory.name,
                env={**os.environ, **defaults, **environment},
            )
        )

    def __exit__(self, *_: object) -> None:
        if hasattr(self, "client"):
            self.client.close()
        for process in reversed(self.processes):
            process.kill()
            process.wait()
        self._directory.cleanup()
