"""Collects the parts of each output for the committer."""

from collections.abc import Mapping, Sequence
from typing import Any

from mrfast.formats.base import OutputFormat
from mrfast.job.spec import MAIN_OUTPUT
from mrfast.output.results import OutputManifest, StepResult
from mrfast.tasks.base import OutputPart


def list_output_parts(output_name: str, steps: Sequence[StepResult]) -> list[OutputPart]:
    """List the parts of the output `output_name`.

    Every task writes a part of each named output; empty parts are omitted unless all parts are
    empty.
    """
    if output_name == MAIN_OUTPUT:
        return steps[-1].parts
    parts = [
        result.named_parts[output_name]
        for step in steps
        for result in (*step.map_results, *step.reduce_results)
    ]
    return [part for part, pair_count in parts if pair_count] or [parts[0][0]]


def create_manifest(
    format: OutputFormat, parts: Sequence[OutputPart], schema_metadata: Mapping[str, Any] = {}
) -> OutputManifest:
    metadata = {"format": format.name, "settings": format.get_settings(), **schema_metadata}
    if traits := {trait for part in parts for trait in part.text_traits}:
        metadata["text_traits"] = sorted(traits)
    return OutputManifest(parts, format.suffix, metadata)
