"""The `mrfast` command. Data is written to stdout, and messages to stderr."""

import atexit
import gc
import os
import sys
from typing import NoReturn

from mrfast.cli.job_file import parse_simple_run_command, run_job_file
from mrfast.console.command import run_with_exit_status
from mrfast.console.formatting import print_to_stderr
from mrfast.executors.worker import flush_streams
from mrfast.process_state.open_files import close_writers
from mrfast.system.interrupts import run_interruptibly


def _dispatch_command() -> int | None:
    if (arguments := parse_simple_run_command(sys.argv[1:])) is None:
        from mrfast.cli.group import invoke_subcommand

        return invoke_subcommand()
    try:
        run_job_file(**arguments)
    except KeyboardInterrupt:
        print_to_stderr("")  # ends the terminal's "^C" line, as click does
        raise
    return None


def _finalize_process() -> None:
    close_writers()  # the job file's open files would not be finalized after gc.freeze()
    gc.freeze()  # this skips the collections at exit, which take 10% of a small job's time


def main() -> NoReturn:
    # Tasks already use all cores, and NumPy's or Arrow's threads would make fork() unsafe.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    atexit.register(_finalize_process)  # atexit runs this after the job's handlers
    status = run_with_exit_status(lambda: run_interruptibly(_dispatch_command))
    flush_streams()
    sys.exit(status)
