"""SIGINT at sampled points of a job's execution: no traceback, and no file or process remains."""

import sys

import pytest

from tests.support import run_command

JOB = """
def mapper(offset, line):
    yield line, 1

def reducer(key, values):
    yield key, sum(values)
"""
# Each run is a fork of the script. A profile hook raises SIGINT at the call or return numbered
# `target`. The run with no target records the location of each call and return, from which the
# targets are chosen.
SWEEP = """
import gc, os, pickle, runpy, shutil, signal, sys, threading

mode, sample_count = sys.argv[1], int(sys.argv[2])
signal.signal(signal.SIGINT, signal.default_int_handler)
locations = []

def install_hook(target):
    pid = os.getpid()

    def record_event(frame, event, argument):
        if os.getpid() != pid:
            return sys.setprofile(None)
        if mode == "command" and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            return  # the interpreter has not run mrfast's first statement
        locations.append((frame.f_code.co_filename, frame.f_lineno, event))
        # Finalizing a generator expression calls this hook, but never runs a signal handler.
        if target is not None and len(locations) > target and frame.f_code.co_name != "<genexpr>":
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(record_event)

def run_command(target):
    sys.argv[:] = "mrfast", "run", "job.py", "in.txt", "-q", "-o", "out"
    install_hook(target)
    try:
        runpy.run_module("mrfast", run_name="__main__")
    except SystemExit as error:
        return error.code

def run_library(target):
    if mode == "threads":
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    try:
        install_hook(target)
        mrfast.run("job.py", "in.txt", output="out")
        sys.setprofile(None)
    except KeyboardInterrupt:
        assert not list_leftovers()
        tasks = psutil.Process().children(recursive=True)
        assert len(tasks) <= (mode == "threads"), tasks  # the fork server stays
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL
        return 130
    return 0

def list_leftovers():
    return [name for name in os.listdir() + os.listdir(os.environ["TMPDIR"]) if ".mrfast" in name]

def run_in_fork(target):
    shutil.rmtree("out", ignore_errors=True)
    if (pid := os.fork()) == 0:
        status = 1
        try:
            status = (run_command if mode == "command" else run_library)(target)
            sys.setprofile(None)
            with open("locations", "wb") as file:
                pickle.dump(locations, file)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

if mode != "command":
    import mrfast, psutil

    mrfast.run("job.py", "in.txt").close()
assert run_in_fork(None) == 0
with open("locations", "rb") as file:
    recorded = pickle.load(file)
first_indexes = sorted({key: index for index, key in reversed([*enumerate(recorded)])}.values())
if mode != "command":
    modules = "local.py", "temporary_directory.py", "directories.py", "driver.py", "contextlib.py"
    modules += ("interrupts.py",)
    assert all(any(path.endswith(name) for path, _, _ in recorded) for name in modules)
    first_indexes = [index for index in first_indexes if recorded[index][0].endswith(modules)]
targets = first_indexes[:: max(1, len(first_indexes) // sample_count)]
interrupted_count = 0
for target in targets:
    status = run_in_fork(target)
    # The number of polls varies, so a run can end before a late target.
    assert status == 130 or (status == 0 and os.path.exists("out")), (status, recorded[target])
    assert not list_leftovers(), recorded[target]
    interrupted_count += status == 130
print(interrupted_count / len(targets))
"""


@pytest.mark.parametrize(
    ("mode", "sample_count"), [("command", 20), ("fork", 150), ("threads", 10)]
)
def test_interrupt_leaves_no_traceback_file_or_process(write_file, tmp_path, mode, sample_count):
    write_file("job.py", JOB)
    write_file("in.txt", "a\nb\n")
    process = run_command(
        sys.executable, write_file("sweep.py", SWEEP), mode, sample_count, cwd=tmp_path
    )
    assert process.returncode == 0, process.stderr
    assert set(process.stderr.splitlines()) <= {"", "mrfast: interrupted"}
    assert float(process.stdout) > 0.7


@pytest.mark.parametrize(
    "statement",
    [
        "type('Finalized', (), {'__del__': raise_sigterm})()",
        "class Owner: field = type('Field', (), {'__set_name__': raise_sigterm})()",
    ],
    ids=["discarded", "converted"],
)
def test_interrupt_that_python_discards_or_converts_stops_the_command(
    write_file, tmp_path, statement
):
    source = f"""
        import signal, time
        def raise_sigterm(*_):
            signal.raise_signal(signal.SIGTERM)
        {statement}
        time.sleep(200)
    """
    process = run_command(sys.executable, "-m", "mrfast", "run", write_file("job.py", source), "-")
    assert (process.returncode, process.stderr.strip()) == (130, "mrfast: interrupted")
