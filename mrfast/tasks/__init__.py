"""The task types. A task is a small, picklable object whose run() executes in a worker."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from mrfast.tasks.map_task import MapTask
    from mrfast.tasks.reduce_task import MergeTask, ReduceTask
    from mrfast.tasks.write_task import WriteTask

Task: TypeAlias = "MapTask | MergeTask | ReduceTask | WriteTask"
