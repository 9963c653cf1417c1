"""Names of mrfast modules and functions that appear as strings in the source must resolve."""

import pkgutil
import re

from mrfast.compiler.lowering.registry import LAZY_MODULES
from tests.support import ROOT

QUALIFIED_NAME = re.compile(r"(?<![\w/.<-])mrfast(?:\.[A-Za-z_]\w*)+")
SOURCE_PATTERNS = "mrfast/**/*.py", "mrfast/**/*.pyx", "csrc/**/*.cpp", "csrc/**/*.h"
# A call of a Python function from C++, with its module and its name as two arguments.
NATIVE_CALL = re.compile(r'"(mrfast[\w.]+)",\s*"(\w+)"')


def list_names():
    names = {f"mrfast.compiler.{module}" for module in LAZY_MODULES.values()}
    for path in (path for pattern in SOURCE_PATTERNS for path in ROOT.glob(pattern)):
        text = re.sub(r"(?m)^\s*(?:from|import|cimport) .*", "", path.read_text())
        names.update(QUALIFIED_NAME.findall(text))
        if path.suffix == ".cpp":
            names.update(map(".".join, NATIVE_CALL.findall(text)))
    return names


def can_resolve(name):
    try:
        pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return False
    return True


def test_every_qualified_name_resolves():
    names = list_names()
    # This name occurs in the C++ source.
    assert "mrfast.compiler.library.are_decimals_exact" in names
    assert not can_resolve("mrfast.compiler.no_such_module")
    assert sorted(name for name in names if not can_resolve(name)) == []
