"""Policies that assign the next free slot. Each is a pure function of the slot requests."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mrfast.scheduler.queues import Queue


class SlotRequest(NamedTuple):
    """A job that can use one more slot. Ticks come from one increasing counter."""

    job_id: int  # earlier jobs have lower ids
    held_count: int
    last_grant_tick: int
    queue: Queue
    queue_held_count: int
    queue_last_grant_tick: int


Policy = Callable[[Sequence[SlotRequest]], SlotRequest]


def select_fifo(requests: Sequence[SlotRequest]) -> SlotRequest:
    """Select the earliest job. Later jobs get the slots that it cannot use."""
    return min(requests, key=lambda request: request.job_id)


def select_fair(requests: Sequence[SlotRequest]) -> SlotRequest:
    """Select a request by unmet guarantee, then by queue weight, then by fewest held slots.

    Tied requests are selected in rotation.
    """
    return min(
        requests,
        key=lambda request: (
            _compute_capped_ratio(request),
            *_compute_weighted_key(request),
            request.held_count,
            request.last_grant_tick,
            request.job_id,
        ),
    )


def select_capacity(requests: Sequence[SlotRequest]) -> SlotRequest:
    """Select the earliest job of the queue with the lowest ratio of held to guaranteed slots."""
    return min(
        requests,
        key=lambda request: (
            _compute_guarantee_ratio(request),
            *_compute_weighted_key(request),
            request.job_id,
        ),
    )


def _compute_guarantee_ratio(request: SlotRequest) -> float:
    guarantee = request.queue.guarantee
    return request.queue_held_count / guarantee if guarantee else float("inf")


def _compute_capped_ratio(request: SlotRequest) -> float:
    return min(1, _compute_guarantee_ratio(request))


def _compute_weighted_key(request: SlotRequest) -> tuple[float, int]:
    return request.queue_held_count / request.queue.weight, request.queue_last_grant_tick


POLICIES: Mapping[str, Policy] = {
    "fifo": select_fifo,
    "fair": select_fair,
    "capacity": select_capacity,
}
