"""Jobs that use the decorators of functools, in tasks that receive the job as a pickle."""

import functools
import urllib.parse

import pytest

import mrfast

HELPERS = {
    "recursive_cache": """
        @functools.cache
        def compute(n):
            return compute(n - 1) + 2 if n else 0
        """,
    "cache_parameters": """
        @functools.lru_cache(maxsize=2, typed=True)
        def compute(n):
            assert compute.cache_parameters() == {"maxsize": 2, "typed": True}
            return n * compute.cache_info().maxsize
        """,
    "cached_method": """
        class Doubler:
            @functools.cache
            def double(self, n):
                return n * 2
        compute = Doubler().double
        """,
    "cached_library_function": """
        compute = functools.cache(functools.partial(operator.mul, 2))
        """,
    "cached_property": """
        class Settings:
            @functools.cached_property
            def factor(self):
                return 2
        def compute(n):
            return n * Settings().factor
        """,
    "singledispatch": """
        @functools.singledispatch
        def compute(n):
            return None
        @compute.register
        def _(n: int):
            return n * 2
        assert compute(1) == 2
        """,
}


@pytest.mark.parametrize("name", HELPERS)
def test_submit_runs_job_file_with_decorated_helper(write_file, name):
    source = f"""
        import functools, operator
        {HELPERS[name]}
        def mapper(offset, line):
            yield line, compute(int(line))
        """
    result = mrfast.submit(write_file("job.py", source), write_file("in.txt", "3\n4\n")).result()
    assert list(result) == [("3", 6), ("4", 8)]


def test_only_importable_cached_function_is_pickled_by_name(write_file):
    imported = urllib.parse.urlsplit
    local = functools.cache(urllib.parse.quote)

    def mapper(offset, line):
        yield local(line), imported is urllib.parse.urlsplit

    result = mrfast.submit(mrfast.Job(mapper=mapper), write_file("in.txt", "a b\n")).result()
    assert list(result) == [("a%20b", True)]
