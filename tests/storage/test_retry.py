import errno
import itertools

import pytest

import mrfast
from mrfast.storage.remote import retry
from tests.storage.mock_server import Fault
from tests.storage.scenarios import SCENARIOS


@pytest.fixture
def delays(monkeypatch):
    recorded = []
    monkeypatch.delenv(retry.BACKOFF_VARIABLE)
    monkeypatch.setattr(retry.time, "sleep", recorded.append)
    return recorded


def retry_failing_operation(code):
    def raise_error():
        raise OSError(code, "injected")

    with pytest.raises(OSError, match="injected"):
        retry.call_with_retries(raise_error)


def test_backoff_grows_exponentially_and_totals_12_to_20_seconds(delays):
    retry_failing_operation(errno.EIO)
    assert all(next_delay > 1.3 * delay for delay, next_delay in itertools.pairwise(delays))
    assert 12 < sum(delays) < 20


@pytest.mark.parametrize(("code", "retry_count"), [(errno.ENOENT, 0), (errno.EACCES, 2)])
def test_errors_that_are_rarely_transient_fail_quickly(delays, code, retry_count):
    retry_failing_operation(code)
    assert len(delays) == retry_count


def test_invalid_setting_is_rejected(monkeypatch):
    monkeypatch.setenv(retry.ATTEMPTS_VARIABLE, "many")
    with pytest.raises(mrfast.UsageError, match="MRFAST_STORAGE_ATTEMPTS is 'many'"):
        retry.call_with_retries(int)


def test_task_succeeds_after_a_server_outage(webhdfs, monkeypatch):
    monkeypatch.delenv(retry.BACKOFF_VARIABLE)
    scenario = SCENARIOS["glob"]()
    webhdfs.reset_state(scenario.files)
    webhdfs.inject_fault(Fault("503", ".*op=OPEN", "outage", seconds=1))
    assert scenario.run(webhdfs.get_root_url()) == scenario.expected
    assert webhdfs.get_fault_count() > 0
