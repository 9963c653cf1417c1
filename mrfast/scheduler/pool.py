"""Slot accounting: the number of slots that each job holds. This module performs no I/O."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mrfast.errors import UsageError
from mrfast.options import MIN_MEMORY
from mrfast.scheduler.policies import Policy, SlotRequest
from mrfast.scheduler.queues import DEFAULT_QUEUE_NAME, Queue


def get_default_slot_count(cores: int, memory: int) -> int:
    return min(cores, memory // MIN_MEMORY)


@dataclass
class JobAllocation:
    """The slots of one job.

    `granted_count` and `released_count` only increase, so concurrent messages lose no slot.
    """

    job_id: int
    queue: Queue
    requested_count: int = 0  # the slots that the job can use now, including those it holds
    granted_count: int = 0
    released_count: int = 0
    last_grant_tick: int = 0
    # A suspended job, as after Ctrl-Z, starts no task and must not block other jobs.
    is_stalled: bool = False

    @property
    def held_count(self) -> int:
        return 0 if self.is_stalled else self.granted_count - self.released_count


class Pool:
    def __init__(self, slots: int, policy: Policy, queues: Sequence[Queue] = ()) -> None:
        self.slots = slots
        self.allocations: dict[int, JobAllocation] = {}
        self._policy = policy
        self._queues = {queue.name: queue for queue in queues or [Queue(DEFAULT_QUEUE_NAME)]}
        self._queue_grant_ticks: Counter[str] = Counter()
        self._job_ids = itertools.count(1)
        self._ticks = itertools.count(1)

    def add_job(self, queue_name: str | None) -> JobAllocation:
        """Register a job in the queue `queue_name`.

        If `queue_name` is None, use the queue "default", or else the first queue.
        """
        if queue_name is None:
            has_default = DEFAULT_QUEUE_NAME in self._queues
            queue_name = DEFAULT_QUEUE_NAME if has_default else next(iter(self._queues))
        if queue_name not in self._queues:
            queue_names = ", ".join(self._queues)
            raise UsageError(
                f"the scheduler has no queue {queue_name!r}; expected one of {queue_names}"
            )
        allocation = JobAllocation(next(self._job_ids), self._queues[queue_name])
        self.allocations[allocation.job_id] = allocation
        return allocation

    def remove_job(self, allocation: JobAllocation) -> None:
        del self.allocations[allocation.job_id]

    def grant_slots(self) -> list[JobAllocation]:
        """Grant every free slot that a job may take. Return the recipient of each slot."""
        grantees = []
        held_count = sum(allocation.held_count for allocation in self.allocations.values())
        for _ in range(self.slots - held_count):
            if not (requests := list(self._list_requests())):
                break
            allocation = self.allocations[self._policy(requests).job_id]
            allocation.granted_count += 1
            allocation.last_grant_tick = next(self._ticks)
            self._queue_grant_ticks[allocation.queue.name] = allocation.last_grant_tick
            grantees.append(allocation)
        return grantees

    def _list_requests(self) -> Iterator[SlotRequest]:
        active = [
            allocation for allocation in self.allocations.values() if not allocation.is_stalled
        ]
        held_by_queue: Counter[str] = Counter()
        started_by_queue: Counter[str] = Counter()
        for allocation in active:
            held_by_queue[allocation.queue.name] += allocation.held_count
            started_by_queue[allocation.queue.name] += allocation.granted_count > 0
        for allocation in active:
            queue = allocation.queue
            is_admitted = (
                allocation.granted_count > 0 or started_by_queue[queue.name] < queue.max_jobs
            )
            if (
                is_admitted
                and allocation.held_count < allocation.requested_count
                and held_by_queue[queue.name] < queue.maximum
            ):
                yield SlotRequest(
                    allocation.job_id,
                    allocation.held_count,
                    allocation.last_grant_tick,
                    queue,
                    held_by_queue[queue.name],
                    self._queue_grant_ticks[queue.name],
                )
