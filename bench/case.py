"""A benchmark case: inputs, one command line per engine, and an output comparison."""

import hashlib
import importlib.util
import operator
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.inputs import Input

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Engine:
    """A program that runs cases. Ratios compare mrfast's engines with the fastest peer."""

    name: str
    module: str | None = None  # the required Python module
    program: str | None = None  # the required executable
    is_peer: bool = True
    on_request: bool = False  # too slow to run unless --engines names it
    has_warm_code_cache: bool = False  # otherwise each run starts with an empty code cache
    is_lower_bound: bool = False  # it does only a part of the work, so its output is not compared

    def is_installed(self) -> bool:
        if self.module and not importlib.util.find_spec(self.module):
            return False
        return not self.program or shutil.which(self.program) is not None


@dataclass(frozen=True)
class RunContext:
    """The paths and the worker count from which a case builds its command lines."""

    inputs: Sequence[Path]  # in the order of Case.inputs
    output: Path  # the command creates this file, or directory of part-* files
    tmp_directory: Path  # an empty directory, also passed as TMPDIR
    workers: int

    @property
    def case_directory(self) -> Path:
        """A directory that lasts for all runs of the case, unlike the parent of `output`."""
        return self.output.parent.parent


def compute_digest(parts: Sequence[Path]) -> bytes:
    """Hash the concatenation of the parts."""
    hasher = hashlib.sha256()
    for part in parts:
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: hasher)
    return hasher.digest()


@dataclass(frozen=True)
class OutputCheck:
    """Two outputs agree if `equal` is true for the values that `read` returns for their files.

    By default, the outputs must have the same bytes.
    """

    read: Callable[[Sequence[Path]], Any] = compute_digest
    equal: Callable[[Any, Any], bool] = operator.eq


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    inputs: Sequence[Input]
    build_commands: Callable[[RunContext], Mapping[Engine, Command]]
    check: OutputCheck = OutputCheck()
    # Entered before the first run and exited after the last, untimed; it can keep a server running.
    create_fixture: Callable[[RunContext], AbstractContextManager[object]] = nullcontext
