"""The interface between the coordinator and an executor: attempts and their events."""

from typing import NamedTuple, Protocol

from mrfast.tasks import Task
from mrfast.tasks.base import TaskResult
from mrfast.tasks.failure import TaskFailure

# The environment variable that names the scheduler's socket.
SOCKET_VARIABLE = "MRFAST_SCHEDULER"


class Attempt(NamedTuple):
    task: Task
    number: int  # 1-based

    @property
    def name(self) -> str:
        """The attempt's name, which is unique within the job.

        File names include this name, so attempts never share a file.
        """
        return f"{self.task.step}-{self.task.phase}-{self.task.number}-{self.number}"


class Heartbeat(NamedTuple):
    """A progress report, which a task sends only while it makes progress."""

    bytes_read: int
    counters: dict[str, int]  # user counters


class WorkerDied(NamedTuple):
    reason: str  # such as "was killed by SIGSEGV"


# Every event except Heartbeat ends the attempt and frees its slot.
Event = Heartbeat | TaskResult | TaskFailure | WorkerDied


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """The maximum number of concurrent attempts. A decrease, even to 0, kills no attempt."""

    def start_attempt(self, attempt: Attempt) -> None: ...

    def wait_for_events(self, waiting: int, block: bool) -> list[tuple[Attempt, Event]]:
        """Return the events since the last call. If `block`, wait up to a fraction of a second.

        `waiting` is the number of ready tasks that have no slot.
        """

    def kill_attempt(self, attempt: Attempt) -> None:
        """Stop `attempt` and free its slot, unless it has ended. Later events are ignored."""

    def close(self) -> None:
        """Stop all attempts. No attempt writes a file after this returns."""
