"""Runs independent requests on several connections."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

# One connection to an object store transfers less than 100 MB/s.
CONNECTION_COUNT = 4
POLL_SECONDS = 0.1

_Item = TypeVar("_Item")


def run_concurrently(
    function: Callable[[_Item], object], items: Iterable[_Item], on_poll: Callable[[], object] = int
) -> None:
    """Call `function` with each item. After an exception, start no more calls, and re-raise the
    exception.

    No call is running when this returns or raises, so the caller can roll back. `on_poll` runs
    periodically in the calling thread. Unlike ThreadPoolExecutor, this also works in a job that
    outlives the main thread.
    """
    queue, errors = deque(items), list[BaseException]()

    def drain_queue(finished: threading.Event) -> None:
        with suppress(IndexError):
            while not errors:
                item = queue.popleft()
                try:
                    function(item)
                except BaseException as error:
                    errors.append(error)
        finished.set()

    # Completion is signalled with Events, since an interrupted Thread.join() may mark a running
    # thread as stopped.
    workers = []
    try:
        for _ in range(min(CONNECTION_COUNT, len(queue))):
            finished = threading.Event()
            thread = threading.Thread(target=drain_queue, args=(finished,), daemon=True)
            thread.start()
            workers.append((thread, finished))
        for _, finished in workers:
            while not finished.wait(POLL_SECONDS):
                on_poll()
    finally:
        queue.clear()
        for thread, _ in workers:
            thread.join()
    if errors:
        raise errors[0]
