import textwrap

import cloudpickle
import pytest
from hypothesis import HealthCheck, settings

from mrfast.compiler.errors import STRICT_VARIABLE

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def spill_directory(tmp_path_factory, monkeypatch):
    """The value of TMPDIR, and so the default directory of the test's temporary files."""
    directory = tmp_path_factory.mktemp("spill")
    monkeypatch.setenv("TMPDIR", str(directory))
    return directory


@pytest.fixture(autouse=True, scope="session")
def isolate_environment(tmp_path_factory):
    """Disable scheduler discovery, cloud metadata requests and the user's code cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MRFAST_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MRFAST_SCHEDULER", "")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(autouse=True)
def raise_compiler_errors(monkeypatch):
    monkeypatch.setenv(STRICT_VARIABLE, "1")


@pytest.fixture
def write_file(tmp_path):
    """A function that writes bytes or dedented text under `tmp_path` and returns the path."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(textwrap.dedent(content).encode() if is_text else content)
        return path

    return write_file


@pytest.fixture(autouse=True, scope="module")
def pickle_test_module_by_value(request):
    """Avoid importing the test module, and so pytest and hypothesis, in each task."""
    cloudpickle.register_pickle_by_value(request.module)
