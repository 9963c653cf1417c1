"""The loop-heavy jobs of bench/loops, against a `multiprocessing` pool with the same functions."""

from functools import partial

from bench.case import Case, Command, Engine, RunContext
from bench.engines import BENCH, NO_COMPILE, build_job_commands
from bench.inputs import Input, job_inputs, loop_inputs
from bench.inputs.reference import TEXT, WEBLOG

# Each size gives CPython 30 to 60 s of work, so that the start-up of mrfast does not dominate.
INPUTS: dict[str, Input] = {
    "convex_hulls": loop_inputs.TRACKS,
    "fnv_buckets": TEXT.with_size(100),
    "hyperloglog": TEXT.with_size(200),
    "jaro_winkler": TEXT.with_size(10),
    "knapsack": loop_inputs.PARCELS,
    "line_checksums": WEBLOG.with_size(300),
    "local_alignment": loop_inputs.READS,
    "queue_simulation": loop_inputs.SCENARIOS,
    "time_warping": loop_inputs.SERIES,
    "trip_zones": job_inputs.TRIPS.with_size(200),
}


def build_commands(name: str, context: RunContext) -> dict[Engine, Command]:
    commands = build_job_commands(BENCH / "loops" / f"{name}.py", context)
    del commands[NO_COMPILE]  # it would take as long as the pool
    return commands


CASES = [
    Case(name, "loops", [source], partial(build_commands, name)) for name, source in INPUTS.items()
]
