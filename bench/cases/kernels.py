"""Two jobs with integer loops, against the same algorithms in multi-threaded C++."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bench.case import Case, Command, Engine, RunContext
from bench.engines import BENCH, MRFAST, NO_JIT, WARM_CACHE, build_job_commands
from bench.inputs.reference import ASCII_TEXT

COMPILER = "c++"
CPP = Engine("c++", program=COMPILER)
EXECUTABLE_NAME = "kernels"


@contextmanager
def compile_peer(context: RunContext) -> Iterator[None]:
    if CPP.is_installed():
        source = BENCH / "peers" / "kernels.cpp"
        executable = context.case_directory / EXECUTABLE_NAME
        subprocess.run(
            [COMPILER, "-std=c++20", "-O2", "-pthread", source, "-o", executable], check=True
        )
    yield


def build_commands(name: str, context: RunContext) -> dict[Engine, Command]:
    job_commands = build_job_commands(BENCH / "workloads" / f"{name}.py", context)
    executable = context.case_directory / EXECUTABLE_NAME
    return {
        **{engine: job_commands[engine] for engine in (MRFAST, WARM_CACHE, NO_JIT)},
        CPP: [executable, name, context.inputs[0], context.output, str(context.workers)],
    }


CASES = [
    Case(name, "kernels", [ASCII_TEXT], partial(build_commands, name), create_fixture=compile_peer)
    for name in ("edit_distance", "minhash")
]
