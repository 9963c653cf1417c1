"""Derives tuning recommendations from a report. An efficient job yields none."""

from collections.abc import Iterator

from mrfast.console.formatting import format_count, format_size
from mrfast.output.report_file import Report
from mrfast.tasks import bad_records

# A smaller shuffle is reduced in a few milliseconds, regardless of skew.
MIN_SHUFFLE_BYTES = 1 << 20
# CPython executes this many calls in a few hundredths of a second.
MIN_CALL_COUNT = 50_000
# Above these thresholds, the cause takes more time than the rest of its phase.
CPYTHON_FRACTION_THRESHOLD = 0.1
HOT_KEY_FRACTION_THRESHOLD = 0.2
SKEW_RATIO_THRESHOLD = 2


def list_recommendations(report: Report) -> Iterator[str]:
    for step_number, step in enumerate(report["steps"], 1):
        prefix = f"Step {step_number}: " if len(report["steps"]) > 1 else ""
        for text in (
            *_check_compilation(step),
            *_check_jit(step),
            *_check_single_task(step),
            *_check_skew(step),
            *_check_merge_passes(step),
        ):
            yield prefix + text
    if failed := [attempt for attempt in report["attempts"] if attempt["state"] == "failed"]:
        first_failure = failed[0]
        yield (
            f"{format_count(len(failed), 'attempt')} failed. The first failure was in"
            f" {first_failure['phase']} task {first_failure['task']}: {first_failure['reason']}."
        )
    if skipped := report["counters"].get(bad_records.SKIPPED_COUNTER):
        yield f"The job skipped {format_count(skipped, 'bad record')}; see {bad_records.FILE_NAME}."


def _check_compilation(step: Report) -> Iterator[str]:
    for name, function in step["functions"].items():
        calls = function["calls"]
        total = sum(calls.values())
        cpython_fraction = 1 - (calls.get("native", 0) + calls.get("called_out", 0)) / max(total, 1)
        if total < MIN_CALL_COUNT or cpython_fraction < CPYTHON_FRACTION_THRESHOLD:
            continue
        message = (
            f"{cpython_fraction:.0%} of the {name}'s calls ran in CPython, which is several times"
            " slower"
        )
        if function["not_compiled"]:
            yield f"{message}. It did not compile at {function['not_compiled']}."
        elif calls.get("replayed"):
            yield f"{message}: they fell back on values or errors that the VM does not support."


def _check_jit(step: Report) -> Iterator[str]:
    for name, function in step["functions"].items():
        if reason := function.get("jit_failure"):
            yield f"The {name} stayed in the VM, which is slower than machine code: {reason}."


def _check_single_task(step: Report) -> Iterator[str]:
    if cause := step.get("single_task_cause"):
        yield (
            f"One task reduced all keys ({cause}). A reducer runs on all cores if it has no hooks"
            " and provably changes only its own local variables and values."
        )


def _check_skew(step: Report) -> Iterator[str]:
    partitions = step["partitions"]
    total = sum(partitions)
    if total < MIN_SHUFFLE_BYTES:
        return
    heaviest_key = step["heavy_keys"][0] if step["heavy_keys"] else None
    if heaviest_key and heaviest_key["bytes"] > HOT_KEY_FRACTION_THRESHOLD * total:
        yield (
            f"The key {heaviest_key['key']} is hot: it has {heaviest_key['bytes'] / total:.0%} of"
            " the shuffled bytes, and one task must reduce them all. Aggregate its values with a"
            " combiner, or split it into keys (key, n) and join the results in a second step."
        )
    elif max(partitions) > SKEW_RATIO_THRESHOLD * total / len(partitions):
        yield (
            f"The largest partition has {format_size(max(partitions))}, against a mean of"
            f" {format_size(total / len(partitions))}. With no `reducers` or `partitioner`, the"
            " keys are partitioned by size."
        )


def _check_merge_passes(step: Report) -> Iterator[str]:
    if (passes := step["counters"].get("MERGE_PASSES", 0)) > 1:
        yield (
            f"The runs took {passes} merge passes, and each pass rewrites data. Raise --memory,"
            " --split-size or the open-file limit (ulimit -n), or lower --workers."
        )
