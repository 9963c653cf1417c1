"""An internal compiler error causes a fallback by default, and raises in the tests."""

import pytest

import mrfast
from mrfast.compiler import program
from mrfast.compiler.errors import STRICT_VARIABLE


def mapper(offset, item):
    yield item, 1


def compile_with_error(monkeypatch, error):
    def raise_error(*arguments):
        raise error

    monkeypatch.setattr(program.Program, "_emit_pairs", raise_error)
    return program.Program(mapper, is_reducer=False)


def test_exception_is_a_fallback_by_default(monkeypatch):
    monkeypatch.delenv(STRICT_VARIABLE)
    (site,) = compile_with_error(monkeypatch, KeyError("bug")).fallback_sites
    assert site.reason == "the compiler failed: KeyError('bug')"


def test_exception_is_raised_in_the_tests(monkeypatch):
    with pytest.raises(KeyError, match="bug"):
        compile_with_error(monkeypatch, KeyError("bug"))


def test_missing_module_of_mrfast_is_always_raised(monkeypatch):
    monkeypatch.delenv(STRICT_VARIABLE)
    with pytest.raises(ModuleNotFoundError):
        compile_with_error(monkeypatch, ModuleNotFoundError(name=f"{mrfast.__name__}.moved"))
