"""An mrjob script and a Streaming command line, against the programs that they were written for.

The input is real English where Debian's dict-gcide is installed, and synthetic text elsewhere.
"""

import gzip
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

from bench.case import Case, Command, Engine, OutputCheck, RunContext
from bench.engines import BENCH, MRFAST, MRJOB, NO_COMPILE, build_mrfast_command
from bench.inputs import Input
from bench.inputs.keys import GCIDE
from bench.inputs.reference import TEXT

PROGRAMS = BENCH / "dropin"
HADOOP = Engine("hadoop", program="mvn", on_request=True)
PIPELINE = Engine("pipeline", program="awk")


def write_gcide(file: BinaryIO, size: int, seed: int) -> None:
    with gzip.open(GCIDE) as text:
        file.write(text.read(size) + text.readline())


ENGLISH = Input("gcide", 40, write_gcide) if GCIDE.exists() else TEXT.with_size(40)


def build_script_commands(context: RunContext) -> dict[Engine, Command]:
    job = PROGRAMS / "word_frequency.py"
    command = build_mrfast_command(context, "run", job, context.inputs[0])
    local_options = "-r", "local", "--no-conf", "-q", "--num-cores", str(context.workers)
    return {
        MRFAST: command,
        NO_COMPILE: [*command, "--no-compile"],
        MRJOB: [sys.executable, job, *local_options, context.inputs[0], "-o", context.output],
    }


def build_streaming_commands(parallel: bool, context: RunContext) -> dict[Engine, Command]:
    """With `parallel`, each core gets a reducer, and on Hadoop also a separate input split."""
    mapper, reducer = (shlex.join(["awk", "-f", f"{PROGRAMS}/{n}.awk"]) for n in ("words", "sum"))
    task_count = context.workers if parallel else 1
    block_size_options = [
        f"-Dfs.local.block.size={context.inputs[0].stat().st_size // task_count + 1}"
    ] * parallel
    arguments: Command = [
        *block_size_options,
        *(
            "-input",
            context.inputs[0],
            "-output",
            context.output,
            "-numReduceTasks",
            str(task_count),
        ),
        *("-mapper", mapper, "-reducer", reducer),
    ]
    pipeline = f'{mapper} "$0" | LC_ALL=C sort --parallel={context.workers} | {reducer} >"$1"'
    return {
        MRFAST: [sys.executable, "-m", "mrfast", "streaming", *arguments, "-q"],
        PIPELINE: ["sh", "-c", pipeline, context.inputs[0], context.output],
        HADOOP: [
            sys.executable,
            "-m",
            "bench.peers.hadoop_streaming",
            str(context.workers),
            *arguments,
        ],
    }


def read_sorted_lines(parts: Sequence[Path]) -> list[bytes]:
    return sorted(line for part in parts for line in part.read_bytes().split(b"\n") if line)


ANY_ORDER = OutputCheck(read_sorted_lines)
CASES = [
    Case("mrjob-script", "drop-in", [ENGLISH], build_script_commands, ANY_ORDER),
    Case("streaming", "drop-in", [ENGLISH], partial(build_streaming_commands, False), ANY_ORDER),
    Case(
        "streaming-reducers",
        "drop-in",
        [ENGLISH],
        partial(build_streaming_commands, True),
        ANY_ORDER,
    ),
]
