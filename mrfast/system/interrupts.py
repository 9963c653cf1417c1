"""Handles SIGINT, SIGTERM and SIGHUP, whose Python handlers can raise between any two bytecodes.

`mrfast/__init__.py` imports this module first, and Ctrl-C prints a traceback until that import has
finished. The module therefore imports only `signal` and its dependencies.
"""

import os
import signal
import sys
from collections.abc import Callable
from types import FrameType

STOP_SIGNALS: tuple[int, ...] = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
INTERRUPTED_STATUS = 130
INTERRUPTED_MESSAGE = "mrfast: interrupted"
# This delay is long enough for the callback that discarded a KeyboardInterrupt to return.
_REDELIVERY_SECONDS = 0.001

_Handler = Callable[[int, FrameType | None], object]


def is_command_process() -> bool:
    """Whether this process was started as `mrfast` or `python -m mrfast`."""
    if sys.argv[:1] == ["-m"]:  # argv[0] is "-m" until runpy has imported the package
        return sys.orig_argv[-len(sys.argv)].endswith("mrfast")
    return bool(sys.argv) and os.path.basename(sys.argv[0]) == "mrfast"


def _set_stop_handler(handler: _Handler | signal.Handlers) -> None:
    for signal_number in STOP_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, handler)


def _exit_with_interrupt_status(*_: object) -> None:
    try:
        os.write(2, f"{INTERRUPTED_MESSAGE}\n".encode())
    finally:
        os._exit(INTERRUPTED_STATUS)


def exit_on_interrupt() -> None:
    """Make a stop signal exit at once, for phases of the command that own no files or tasks."""
    _set_stop_handler(_exit_with_interrupt_status)


def run_interruptibly(command: Callable[[], int | None]) -> int | None:
    """Return the exit status of `command`, in which a stop signal raises KeyboardInterrupt."""
    is_interrupted = False
    default_hook = sys.unraisablehook

    def raise_interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        _set_stop_handler(signal.SIG_IGN)  # a second signal must not abort the cleanup
        raise KeyboardInterrupt

    def redeliver_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
        # Python discards exceptions in finalizers and weakref callbacks, which each import runs.
        if unraisable.exc_type is not KeyboardInterrupt:
            default_hook(unraisable)
            return
        signal.signal(signal.SIGALRM, raise_interrupt)
        signal.setitimer(signal.ITIMER_REAL, _REDELIVERY_SECONDS)

    try:
        sys.unraisablehook = redeliver_interrupt
        _set_stop_handler(raise_interrupt)
        try:
            status = command()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            exit_on_interrupt()
    except Exception:
        # Class creation and extension modules convert KeyboardInterrupt to other exceptions.
        if not is_interrupted:
            raise
    if is_interrupted:
        raise KeyboardInterrupt
    return status


class DeferredInterrupts:
    """A critical section: the Python handlers of stop signals run when the block exits.

    A signal mask is not sufficient, since another thread can receive the signal.
    """

    def __enter__(self) -> None:
        self._handlers: dict[int, _Handler] = {}
        self._pending: list[tuple[int, FrameType | None]] = []
        try:
            for signal_number in STOP_SIGNALS:
                if callable(handler := signal.getsignal(signal_number)):
                    signal.signal(signal_number, lambda *arguments: self._pending.append(arguments))
                    self._handlers[signal_number] = handler
        except ValueError:  # not the main thread, so no handler runs in this one
            pass

    def __exit__(self, *_: object) -> None:
        for signal_number, handler in reversed(self._handlers.items()):
            signal.signal(signal_number, handler)
        for signal_number, frame in self._pending:
            self._handlers[signal_number](signal_number, frame)
