import pytest

from bench.harness import CODE_CACHE_VARIABLE


@pytest.fixture(autouse=True)
def isolate_code_cache(tmp_path_factory, monkeypatch):
    """Give each benchmark an empty code cache instead of the user's cache."""
    monkeypatch.setenv(CODE_CACHE_VARIABLE, str(tmp_path_factory.mktemp("code-cache")))
