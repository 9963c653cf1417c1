"""Results as text and as JSON. A ratio is a peer's time divided by mrfast's time."""

import os
import platform
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from bench.case import Case, Engine
from bench.harness import Options, Result

CaseResults = tuple[Case, Sequence[Result]]
FASTEST = "fastest peer"
TARGET_RATIO = 2


def compute_peer_ratios(result: Result, results: Sequence[Result]) -> dict[Engine, float]:
    if result.engine.is_peer or result.failure:
        return {}
    return {
        peer.engine: peer.seconds / result.seconds
        for peer in results
        if peer.engine.is_peer and not peer.failure
    }


def list_complete_peer_ratios(result: Result, results: Sequence[Result]) -> list[float]:
    """Return the ratios to the peers that compute the whole output."""
    ratios = compute_peer_ratios(result, results)
    return [ratio for engine, ratio in ratios.items() if not engine.is_lower_bound]


def compute_ratios(result: Result, results: Sequence[Result]) -> dict[str, float]:
    ratios = {engine.name: ratio for engine, ratio in compute_peer_ratios(result, results).items()}
    complete_ratios = list_complete_peer_ratios(result, results)
    return {FASTEST: min(complete_ratios), **ratios} if len(complete_ratios) > 1 else ratios


def format_case(case: Case, results: Sequence[Result]) -> Iterator[str]:
    success_count = sum(not (result.failure or result.engine.is_lower_bound) for result in results)
    yield f"{case.name} ({case.group}): " + (
        f"{success_count} outputs agree" if success_count > 1 else "no two outputs to compare"
    )
    for result in results:
        if result.failure:
            yield f"  {result.engine.name:<12}{result.failure}"
        else:
            ratio_text = "".join(
                f"  {ratio:.2f}x {name}" for name, ratio in compute_ratios(result, results).items()
            )
            usage_text = f"{result.seconds:8.3f} s{result.peak_bytes / 2**20:7.0f} MiB"
            usage_text += f"{result.peak_disk_bytes / 2**20:7.0f} MiB on disk"
            yield f"  {result.engine.name:<12}{usage_text}{ratio_text}"


def format_summary(case_results: Sequence[CaseResults]) -> Iterator[str]:
    ratios_by_group = defaultdict(list)
    for case, results in case_results:
        for result in results:
            for name, ratio in compute_ratios(result, results).items():
                ratios_by_group[case.group, result.engine.name, name].append(ratio)
    for (group, engine, name), values in ratios_by_group.items():
        mean, lowest = statistics.geometric_mean(values), min(values)
        details = f"geometric mean of {len(values)}, lowest {lowest:.2f}x"
        yield f"{group}: {engine} is {mean:.2f}x {name} ({details})"


def format_ranking(case_results: Sequence[CaseResults]) -> Iterator[str]:
    """Yield a line for each case whose ratio is below TARGET_RATIO, the lowest ratio first."""
    ranking = sorted(
        (min(peer_ratios), case.name, result.engine.name)
        for case, results in case_results
        for result in results
        if (peer_ratios := list_complete_peer_ratios(result, results))
    )
    for ratio, case_name, engine in ranking:
        if ratio < TARGET_RATIO:
            yield f"under {TARGET_RATIO}x: {ratio:.2f}x  {case_name} ({engine})"


def to_json(case_results: Sequence[CaseResults], options: Options) -> dict[str, Any]:
    return {
        "machine": {
            "platform": platform.platform(),
            "cpus": os.cpu_count(),
            "python": platform.python_version(),
        },
        "options": {
            name: getattr(options, name) for name in ("scale", "seed", "repeat", "workers", "cold")
        },
        "results": [
            {
                "case": case.name,
                "group": case.group,
                "engine": result.engine.name,
                "problem": result.failure,
                "seconds": None if result.failure else result.seconds,
                "runs": result.runs,
                "peak_bytes": result.peak_bytes,
                "peak_disk_bytes": result.peak_disk_bytes,
                "ratios": compute_ratios(result, results),
            }
            for case, results in case_results
            for result in results
        ],
    }
