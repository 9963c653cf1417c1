"""MapReduce in plain Python, on a native core that uses every core of one machine."""

from mrfast.system.garbage_collection import pause_gc

with pause_gc():
    from mrfast.system import interrupts

    # This precedes the imports, which dominate a small job's time.
    if interrupts.is_command_process():
        interrupts.exit_on_interrupt()

    from mrfast.api import run, submit
    from mrfast.context import TaskInfo, count, task, to
    from mrfast.errors import JobError, MrfastError, UsageError
    from mrfast.job.spec import Job
    from mrfast.process_state.import_hooks import observe_user_modules
    from mrfast.result import Result, read

    observe_user_modules()

__version__ = "0.1.0"
__all__ = [
    "Job",
    "JobError",
    "MrfastError",
    "Result",
    "TaskInfo",
    "UsageError",
    "count",
    "read",
    "run",
    "submit",
    "task",
    "to",
]
