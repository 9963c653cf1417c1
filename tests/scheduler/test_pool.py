import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfast import UsageError
from mrfast.scheduler.policies import POLICIES, select_capacity, select_fair, select_fifo
from mrfast.scheduler.pool import Pool
from mrfast.scheduler.queues import Queue


def add_requesting_job(pool, queue=None, requested_count=100):
    allocation = pool.add_job(queue)
    allocation.requested_count = requested_count
    pool.grant_slots()
    return allocation


def finish_running_tasks(pool):
    """Finish the running tasks one at a time. Return the slots that each job then holds."""
    running_tasks = [
        allocation for allocation in pool.allocations.values() for _ in range(allocation.held_count)
    ]
    for allocation in running_tasks:
        allocation.released_count += 1
        pool.grant_slots()
    return [allocation.held_count for allocation in pool.allocations.values()]


@pytest.mark.parametrize("policy", POLICIES.values())
def test_single_job_gets_all_slots_and_is_not_preempted(policy):
    pool = Pool(4, policy, [Queue("a", guarantee=1), Queue("b", guarantee=3)])
    first, second = add_requesting_job(pool, "a"), add_requesting_job(pool, "b")
    assert (first.held_count, second.held_count) == (4, 0)


def test_fifo_grants_remaining_slots_to_later_jobs():
    pool = Pool(4, select_fifo)
    for requested_count in (3, 5, 5):
        add_requesting_job(pool, requested_count=requested_count)
    assert finish_running_tasks(pool) == [3, 1, 0]


def test_fair_divides_slots_by_weight_then_by_job():
    pool = Pool(8, select_fair, [Queue("a"), Queue("b", weight=3)])
    for queue in "abb":
        add_requesting_job(pool, queue)
    assert finish_running_tasks(pool) == [2, 3, 3]


def test_fair_prioritizes_guarantee_over_weight():
    pool = Pool(8, select_fair, [Queue("a", weight=100), Queue("b", guarantee=3)])
    for queue in "ab":
        add_requesting_job(pool, queue)
    assert finish_running_tasks(pool) == [5, 3]


@pytest.mark.parametrize("queues", ["aaa", "abc"])
def test_fair_rotates_when_jobs_outnumber_slots(queues):
    pool = Pool(1, select_fair, [Queue(name) for name in "abc"])
    for queue in queues:
        add_requesting_job(pool, queue)
    assert [finish_running_tasks(pool) for _ in range(3)] == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_capacity_meets_guarantees_and_is_fifo_within_queue():
    pool = Pool(8, select_capacity, [Queue("a", guarantee=2), Queue("b", guarantee=6), Queue("c")])
    for queue in "cabb":
        add_requesting_job(pool, queue)
    assert finish_running_tasks(pool) == [0, 2, 6, 0]


def test_capacity_grants_idle_slots_up_to_maximum():
    pool = Pool(8, select_capacity, [Queue("a", guarantee=2, maximum=5), Queue("b", guarantee=6)])
    assert add_requesting_job(pool, "a").held_count == 5


def test_job_beyond_max_jobs_waits_for_a_job_to_finish():
    pool = Pool(4, select_fair, [Queue("a", max_jobs=1)])
    first, second = add_requesting_job(pool, requested_count=1), add_requesting_job(pool)
    assert finish_running_tasks(pool) == [1, 0]
    pool.remove_job(first)
    assert pool.grant_slots() == [second] * 4


def test_job_without_queue_uses_default_or_first_queue():
    assert Pool(1, select_fair, [Queue("a"), Queue("b")]).add_job(None).queue.name == "a"
    assert (
        Pool(1, select_fair, [Queue("a"), Queue("default")]).add_job(None).queue.name == "default"
    )
    with pytest.raises(UsageError, match="no queue 'c'; expected one of a, b"):
        Pool(1, select_fair, [Queue("a"), Queue("b")]).add_job("c")


@given(
    st.sampled_from(list(POLICIES.values())),
    st.lists(
        st.tuples(st.sampled_from(["join", "request", "release", "leave"]), st.integers(0, 9))
    ),
)
def test_no_slot_is_granted_twice_or_left_idle(policy, operations):
    queues = [Queue("a", guarantee=2, maximum=3), Queue("b", weight=2, guarantee=1), Queue("c")]
    pool = Pool(5, policy, queues)
    for operation, number in operations:
        allocations = list(pool.allocations.values())
        if operation == "join" or not allocations:
            pool.add_job("abc"[number % 3]).requested_count = number
        elif operation == "leave":
            pool.remove_job(allocations[number % len(allocations)])
        else:
            allocation = allocations[number % len(allocations)]
            allocation.released_count += operation == "release" and allocation.held_count > 0
            allocation.requested_count = max(allocation.held_count, number)
        pool.grant_slots()
        usable = 0
        for queue in queues:
            members = [
                allocation for allocation in pool.allocations.values() if allocation.queue == queue
            ]
            assert all(
                allocation.held_count <= allocation.requested_count for allocation in members
            )
            assert sum(allocation.held_count for allocation in members) <= queue.maximum
            usable += min(
                queue.maximum, math.fsum(allocation.requested_count for allocation in members)
            )
        assert sum(allocation.held_count for allocation in pool.allocations.values()) == min(
            5, usable
        )
