"""Runs the stages from a graph to machine code."""

import marshal
import os
import sys
import warnings
from contextlib import suppress
from typing import NoReturn

from mrfast.compiler.ir.graph import Graph
from mrfast.compiler.jit.codegen import generate_module
from mrfast.compiler.jit.linker import link_object_file
from mrfast.compiler.jit.passes import specialize_graph
from mrfast.compiler.jit.selection import Assumptions
from mrfast.process_state.module_files import list_user_packages


class JitError(Exception):
    """The JIT has a defect, or its process was killed."""


def compile_graph(
    graph: Graph,
    assumptions: Assumptions,
    architecture: str = os.uname().machine,
) -> tuple[bytes, bool]:
    """Return the machine code, and whether it reads columns instead of materialized records."""
    from mrfast.compiler.jit.backend import emit_object_file

    specialization = specialize_graph(graph, assumptions)
    code = link_object_file(emit_object_file(generate_module(specialization), architecture))
    return code, specialization.assumptions.columns is not None


def compile_in_child(graph: Graph, assumptions: Assumptions) -> tuple[bytes, bool] | None:
    """Call compile_graph() in a forked process. Return None if LLVM cannot be loaded.

    LLVM's memory is thus released at once, and a crash in LLVM does not fail the task.
    """
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as reader:
        with open(write_end, "wb") as writer, warnings.catch_warnings():
            # The child uses none of the locks that the task's other threads may hold.
            warnings.simplefilter("ignore", DeprecationWarning)
            if (child := os.fork()) == 0:
                _run_child(writer.fileno(), graph, assumptions)
        reply = reader.read()
    # The job may ignore SIGCHLD, or wait for all children itself.
    with suppress(ChildProcessError):
        os.waitpid(child, 0)
    try:
        result: tuple[bytes, bool] | str | None = marshal.loads(reply)
    except EOFError:
        result = "the compiler's process ended without a result"
    if isinstance(result, str):
        raise JitError(result)
    return result


def _run_child(descriptor: int, graph: Graph, assumptions: Assumptions) -> NoReturn:
    try:
        result: object
        try:
            # llvmlite must import the standard `random`, not a namesake that the job has imported.
            for name, _ in list_user_packages():
                if name in sys.stdlib_module_names:
                    del sys.modules[name]
            result = compile_graph(graph, assumptions)
        except (ImportError, OSError):
            result = None
        except Exception:
            import traceback

            result = traceback.format_exc()
        with open(descriptor, "wb") as writer:
            marshal.dump(result, writer)
    finally:
        os._exit(0)
