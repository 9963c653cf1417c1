import os

import pytest

from mrfast.storage.remote import stores
from mrfast.storage.remote.retry import BACKOFF_VARIABLE
from tests.storage.mock_protocols import MockHttp, MockS3, MockWebHdfs
from tests.storage.mock_server import start_server


@pytest.fixture(autouse=True)
def _disable_backoff(monkeypatch):
    monkeypatch.setenv(BACKOFF_VARIABLE, "0")


def _run_server(server_class, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with start_server(server_class) as server:
        yield server
    stores._create_store.cache_clear()


@pytest.fixture
def s3(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for server in _run_server(MockS3, monkeypatch):
        variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_port()}",
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def webhdfs(monkeypatch):
    yield from _run_server(MockWebHdfs, monkeypatch)


@pytest.fixture
def http(monkeypatch):
    yield from _run_server(MockHttp, monkeypatch)
