"""Injects faults at each request of a job. The job must be correct, or fail with a clear error.

MRFAST_SWEEP selects the rounds. Each level also injects every transient fault at every request.

  sample    the default: permanent faults at evenly spaced requests, and at all of an overwrite
  requests  one permanent fault at each request; the fault's type and mode rotate
  full      each request gets every fault type: once, persistently, and as the start of an outage
"""

import itertools
import multiprocessing
import os
import re

import pytest

import mrfast
import mrfast.storage.remote.s3
import mrfast.storage.remote.webhdfs
from mrfast.storage.remote.retry import ATTEMPTS_VARIABLE
from tests.storage.mock_server import FAULT_TYPES, Fault
from tests.storage.scenarios import (
    INPUT_SCENARIOS,
    OUTPUT_SCENARIOS,
    PARQUET_SCENARIOS,
    SCENARIOS,
    remove_reports,
    select_output,
)

SWEEP_LEVEL = os.environ.get("MRFAST_SWEEP", "sample")
IS_FULL_SWEEP = SWEEP_LEVEL == "full"
SAMPLE_SIZE = 5
CASES = [
    *itertools.product(("s3", "webhdfs", "http", "http_stream"), INPUT_SCENARIOS),
    *itertools.product(("s3", "webhdfs"), OUTPUT_SCENARIOS),
    ("s3_multipart", "sort_in_place"),
    ("s3_multipart", "new_output"),
    ("webhdfs_gateway", "sort_in_place"),
    *itertools.product(("s3", "webhdfs", "http", "http_stream"), PARQUET_SCENARIOS),
]
SERVER_OPTIONS = {
    "s3": {"page_size": 3},
    "s3_multipart": {"max_copy_size": 3},
    "http_stream": {"framing": "chunked"},
    "webhdfs_gateway": {"is_gateway": True},
}


class Sweep:
    def __init__(self, server, scenario_name, options):
        scenario = SCENARIOS[scenario_name]()
        self.is_exhaustive = scenario_name == "overwrite"
        self._server, self._scenario, self._options = server, scenario, options
        self._root = server.get_root_url()
        server.reset_state(scenario.files, **options)
        if scenario.earlier_run:
            scenario.earlier_run(self._root)
        self._initial_files = server.get_files()

    def record_requests(self):
        assert self.run_round(None) is None
        return self._server.get_log()

    def run_round(self, fault):
        """Run the job and check its outcome. Return its error, if any."""
        self._server.reset_state(self._initial_files, **self._options)
        self._server.inject_fault(fault)
        try:
            result, error = self._scenario.run(self._root), None
        except mrfast.MrfastError as raised:
            result, error = None, raised
        assert fault is None or self._server.get_fault_count(), f"{fault} did not fire"
        self._check_outcome(fault, result, error)
        return error

    def _check_outcome(self, fault, result, error):
        files = self._server.get_files()
        output, earlier_output = select_output(files), select_output(self._initial_files)
        if error is None:
            assert (result or remove_reports(output)) == self._scenario.expected, fault
            assert bool(result) or len(output) == 1 or "out/_report.json" in output, fault
            return
        message = str(error)
        assert self._root in message, (fault, message)
        assert not re.search("Traceback|corrupt|No such file|no input", message), fault
        if output == earlier_output:
            return
        # The output path may stay changed only if the fault also prevents the rollback.
        stops_accepting_success = "/_SUCCESS" in fault.pattern and fault.occurrence > 1
        assert fault.mode == "outage" or stops_accepting_success, (fault, message)
        if backup := re.search(rf"is intact in {self._root}/(\S+)", message):
            assert select_output(files, backup[1]) == earlier_output, (fault, message)
        is_replaced = remove_reports(output) == self._scenario.expected
        if not is_replaced:
            assert "out/_SUCCESS" not in output, (fault, message)
            assert backup or not earlier_output, (fault, message)


@pytest.fixture(params=CASES, ids="-".join)
def create_sweep(request, monkeypatch):
    variant, scenario_name = request.param
    if variant == "s3_multipart":
        monkeypatch.setattr("mrfast.storage.remote.s3.MAX_COPY_BYTES", 3)
        monkeypatch.setattr("mrfast.storage.remote.s3.MIN_COPY_PART_BYTES", 3)
        monkeypatch.setattr("mrfast.storage.remote.s3.MIN_UPLOAD_PART_BYTES", 3)
        monkeypatch.setattr("mrfast.storage.remote.s3.MAX_PART_COUNT", 2)
    monkeypatch.setattr("mrfast.storage.remote.webhdfs.MAX_REDIRECTS", 3)
    server = request.getfixturevalue(variant.partition("_")[0])
    return lambda: Sweep(server, scenario_name, SERVER_OPTIONS.get(variant, {}))


def run_in_child(check, create_sweep, monkeypatch):
    """Run `check` in a forked child.

    The child has one thread, so its jobs fork tasks that need not import the clients.
    """
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("JE_ARROW_MALLOC_CONF", "background_thread:false")
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: check(create_sweep(), monkeypatch))
    child.start()
    child.join()
    assert child.exitcode == 0, "see the captured stderr"


def test_transient_faults_do_not_change_the_result(create_sweep, monkeypatch):
    run_in_child(check_transient_faults, create_sweep, monkeypatch)


def test_permanent_faults_keep_the_earlier_output(create_sweep, monkeypatch):
    run_in_child(check_permanent_faults, create_sweep, monkeypatch)


def check_transient_faults(sweep, monkeypatch):
    if IS_FULL_SWEEP:
        for (signature, occurrence), fault_type in itertools.product(
            sweep.record_requests(), FAULT_TYPES
        ):
            fault = Fault(fault_type, re.escape(signature), "once", occurrence)
            assert sweep.run_round(fault) is None, fault
    # Every request fails once in this round, so a multi-request operation needs more attempts.
    monkeypatch.setenv(ATTEMPTS_VARIABLE, "32")
    monkeypatch.setattr("mrfast.storage.remote.retry.SHORT_ATTEMPTS", 32)
    for fault_type in FAULT_TYPES:
        assert sweep.run_round(Fault(fault_type, ".*", "alternate")) is None, fault_type


def check_permanent_faults(sweep, monkeypatch):
    monkeypatch.setenv(ATTEMPTS_VARIABLE, "2")
    monkeypatch.setattr("mrfast.coordinator.task_tracker.MAX_ATTEMPTS", 2)
    variants = list(itertools.product(FAULT_TYPES, ("persistent", "outage")))
    error_count = 0
    requests = sweep.record_requests()
    if SWEEP_LEVEL == "sample" and not sweep.is_exhaustive:
        requests = requests[:: -(-len(requests) // SAMPLE_SIZE)]
    for index, (signature, occurrence) in enumerate(requests):
        for fault_type, mode in variants if IS_FULL_SWEEP else [variants[3 * index % 10]]:
            fault = Fault(fault_type, re.escape(signature), mode, occurrence)
            error_count += sweep.run_round(fault) is not None
    assert error_count > 0
