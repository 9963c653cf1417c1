"""Returns copies of tasks and their results whose paths have been passed through a function."""

from collections.abc import Callable, Mapping
from typing import assert_never

from mrfast.formats.input.packed_lists import create_split_list
from mrfast.output.results import OutputManifest
from mrfast.tasks import Task
from mrfast.tasks.base import OutputPart, OutputTarget, TaskResult
from mrfast.tasks.map_task import MapTask
from mrfast.tasks.reduce_task import MergeTask, ReduceTask
from mrfast.tasks.write_task import WriteTask

# A MapPath may be called several times with the same path.
MapPath = Callable[[str], str]


def relocate_target(target: OutputTarget, map_directory: MapPath) -> OutputTarget:
    return target._replace(directory=map_directory(target.directory))


def relocate_task_output(task: Task, map_directory: MapPath) -> Task:
    match task:
        case MapTask():
            return task._replace(target=task.target and relocate_target(task.target, map_directory))
        case ReduceTask():
            return task._replace(target=relocate_target(task.target, map_directory))
        case WriteTask():
            return task._replace(directory=map_directory(task.directory))
        case MergeTask():  # a merge writes only to the spill directory
            return task
        case _:
            assert_never(task)


def relocate_task_result(result: TaskResult, map_path: MapPath) -> TaskResult:
    skipped = result.skipped
    return result._replace(
        runs=[run.relocate_files(map_path) for run in result.runs],
        part=result.part and _relocate_part(result.part, map_path),
        skipped=skipped and skipped._replace(path=map_path(skipped.path)),
        named_parts={
            name: (_relocate_part(part, map_path), pair_count)
            for name, (part, pair_count) in result.named_parts.items()
        },
    )


def relocate_outputs(
    outputs: Mapping[str, OutputManifest], map_path: MapPath
) -> dict[str, OutputManifest]:
    return {
        name: output._replace(parts=[_relocate_part(part, map_path) for part in output.parts])
        for name, output in outputs.items()
    }


def relocate_task_input(task: MapTask, map_path: MapPath) -> MapTask:
    splits = create_split_list(task.splits)
    splits.extend(split.relocate_files(map_path) for split in task.splits)
    return task._replace(splits=splits)


def _relocate_part(part: OutputPart, map_path: MapPath) -> OutputPart:
    run = part.run and part.run.relocate_files(map_path)
    return part._replace(path=map_path(part.path), run=run)
