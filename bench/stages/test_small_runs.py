"""A small `mrfast.run` in a loop, as an iterative algorithm calls it: `pytest bench/stages`.

The caller is a separate process, since its threads decide how tasks start.
"""

import subprocess
import sys

import pytest

CALLER = """
import sys, threading
import mrfast

caller, source, output = sys.argv[1:]
if caller == "threads":
    import numpy, pyarrow

    threading.Thread(target=threading.Event().wait, daemon=True).start()

def mapper(_, line):
    for word in line.split():
        yield word, 1

def reducer(word, counts):
    yield word, sum(counts)

job = mrfast.Job(mapper=mapper, reducer=reducer)
job_input = "lines" if source == "file" else dict(enumerate(open("lines")))
for index, _ in enumerate(sys.stdin):
    if output == "memory":
        print(len(dict(mrfast.run(job, job_input))), flush=True)
    else:
        counters = mrfast.run(job, job_input, output=f"out-{index}").counters
        print(counters["REDUCE_OUTPUT_RECORDS"], flush=True)
"""
LINE_COUNT = 1000
WORD_COUNT = 100


@pytest.mark.parametrize("output", ["memory", "directory"])
@pytest.mark.parametrize("source", ["file", "pairs"])
@pytest.mark.parametrize("caller", ["single-threaded", "threads"])
def test_small_run(benchmark, tmp_path, caller, source, output):
    (tmp_path / "lines").write_text(
        "".join(f"w{n % WORD_COUNT} w{n % 7}\n" for n in range(LINE_COUNT))
    )
    (tmp_path / "caller.py").write_text(CALLER)
    command = [sys.executable, "caller.py", caller, source, output]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, bufsize=0, **pipes) as process:

        def request_run():
            process.stdin.write(b"\n")
            return int(process.stdout.readline())

        assert benchmark.pedantic(request_run, rounds=30, warmup_rounds=3) == WORD_COUNT
