"""The C++ enums that `_core` exports."""

import ast
import enum
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from mrfast._native import _core

STUB = ast.parse(Path(_core.__file__).with_name("_core.pyi").read_text())
DECLARED_MEMBERS = {
    node.name: [ast.unparse(line.targets[0]) for line in node.body if isinstance(line, ast.Assign)]
    for node in STUB.body
    if isinstance(node, ast.ClassDef) and list(map(ast.unparse, node.bases)) == ["IntEnum"]
}


@pytest.mark.parametrize("name", DECLARED_MEMBERS)
def test_enum_has_the_members_that_the_stub_declares(name):
    enum_class = getattr(_core, name)
    assert issubclass(enum_class, enum.IntEnum)
    assert [member.name for member in enum_class] == DECLARED_MEMBERS[name]


def test_enum_class_is_created_on_first_access_by_unpickling():
    script = """
import pickle, sys
from mrfast._native import _core
assert "TypeId" not in vars(_core)
assert pickle.load(sys.stdin.buffer) is _core.TypeId.MAP
"""
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(_core.TypeId.MAP), check=True)


def test_unknown_module_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match="has no attribute 'Color'"):
        _ = _core.Color


def test_binding_rejects_a_member_of_another_enum():
    with pytest.raises(TypeError):
        _core.AggregateSpec([(_core.TieBreak.LINE, 0)], None)
