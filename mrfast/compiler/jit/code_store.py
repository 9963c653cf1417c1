"""Finds or compiles the machine code of one program, so that a job compiles it only once."""

import marshal
import os
from functools import cache
from typing import NamedTuple

from mrfast._native import _core
from mrfast.compiler.ir.graph import Graph
from mrfast.compiler.jit.code_cache import CodeCache, compute_checksum
from mrfast.compiler.jit.profile import Profile, decode_profile, encode_profile
from mrfast.compiler.jit.selection import Assumptions


class MachineCode(NamedTuple):
    """Compiled code. `image` was specialized for `profile`."""

    image: bytes
    reads_columns: bool
    profile: Profile


@cache
def _identify_build() -> object:
    """Return a value that changes with the extension module and with the JIT's source."""
    compiler_directory = os.path.dirname(os.path.dirname(__file__))
    paths = [_core.__file__]
    for package in ("ir", "jit", "jit/rules"):
        directory = os.path.join(compiler_directory, package)
        paths += (f"{directory}/{name}" for name in os.listdir(directory) if name.endswith(".py"))
    statuses = map(os.stat, sorted(paths))
    return os.uname().machine, [(status.st_size, status.st_mtime_ns) for status in statuses]


def compute_cache_key(program: object, assumptions: Assumptions) -> str:
    """Hash everything that the code depends on except the profile, which is stored in the entry.

    Tasks with different profiles thus share an entry, and widen it if its guards fail.
    """
    identity = _identify_build(), program, assumptions.columns, assumptions.are_decimals_exact
    return compute_checksum(repr(identity).encode()).hex()


def load_code(code_cache: CodeCache | None, key: str) -> MachineCode | None:
    payload = code_cache and code_cache.read_entry(key)
    if not payload:
        return None
    image, reads_columns, encoded_profile = marshal.loads(payload)
    return MachineCode(image, reads_columns, decode_profile(*encoded_profile))


def compile_code(
    code_cache: CodeCache | None,
    key: str,
    graph: Graph,
    assumptions: Assumptions,
) -> MachineCode | None:
    """Compile and store the code. Return None if LLVM is unavailable."""
    from mrfast.compiler.jit.driver import compile_in_child

    result = compile_in_child(graph, assumptions)
    if result is None:
        return None
    if code_cache is not None:
        code_cache.write_entry(key, marshal.dumps((*result, encode_profile(assumptions.profile))))
    return MachineCode(*result, assumptions.profile)
