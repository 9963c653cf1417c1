import pytest

from tests.interop.hadoop import start_hadoop


@pytest.fixture(scope="session")
def hadoop(tmp_path_factory):
    with start_hadoop(tmp_path_factory.mktemp("hadoop")) as server:
        yield server
