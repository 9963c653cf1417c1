"""End-to-end runs of compiled jobs, and the output of `mrfast explain`."""

import json
import signal
import subprocess

from mrfast.compiler.compiled import CompiledFunction
from mrfast.job import loader
from tests.compiler.differential import MEMORY
from tests.support import CLI_COMMAND, make_child_environment, read_parts, run_cli, wait_until

JOB = """
    import sys
    from collections import deque
    from fractions import Fraction
    import mrfast

    TOTALS = deque()

    class Sales(mrfast.Job):
        def mapper_init(self):
            self.names = dict(item.split(":") for item in mrfast.task().params["names"].split())

        def mapper(self, _, line):
            store, price = line.split(",")
            if store not in self.names:
                print("unknown", store, file=sys.stderr)
                return
            mrfast.count(mrfast.task().input_file[-5:])
            yield self.names[store], Fraction(price) if "." in price else int(price)

        def reducer(self, name, prices):
            TOTALS.append(sum(prices))
            yield name, TOTALS[-1]
"""
NAMES = "--param", "names=a:Ann b:Bob"


def test_report_counts_calls_by_execution_mode(write_file, tmp_path):
    inputs = write_file("1.txt", "a,1\nb,2.5\nc,3\na,4\n"), write_file("2.txt", "a,5\nb,6\n")
    reports = []
    for directory, *flags in (["native"], ["interpreted", "--no-compile"]):
        output_directory = tmp_path / directory
        result = run_cli(
            "run",
            write_file("job.py", JOB),
            *inputs,
            *NAMES,
            "--workers=1",
            "-qo",
            output_directory,
            *flags,
        )
        assert result.stderr == "unknown c\n"
        assert read_parts(output_directory) == b"Ann\t10\nBob\t17/2\n"
        report = json.loads((output_directory / "_report.json").read_text())
        assert (report["counters"]["1.txt"], report["counters"]["2.txt"]) == (3, 2)
        functions = report["steps"][0]["functions"]
        reports.append({name: function["calls"] for name, function in functions.items()})
    # The second file's first record falls back, and the mapper is recompiled for that file name.
    assert reports[0]["mapper"] == {"native": 3, "called_out": 1, "replayed": 2}
    assert reports[0]["reducer"] == {"interpreted": 2}
    assert reports[1]["mapper"] == {"interpreted": 6}


def test_error_message_is_identical_with_no_compile(write_file):
    arguments = "run", write_file("job.py", JOB), write_file("in.txt", "a,1\nb,2\na,x\n"), *NAMES
    compiled, interpreted = run_cli(*arguments), run_cli(*arguments, "--no-compile")
    assert compiled.returncode == 1
    assert "line 3" in compiled.stderr
    assert compiled.stderr == interpreted.stderr


def test_skipped_record_discards_all_its_pairs(write_file):
    job = """
        def mapper(_, line):
            for n in range(10_000):
                yield line, 1
            int(line)
        def reducer(line, ones):
            yield line, sum(ones)
    """
    result = run_cli(
        "run", write_file("job.py", job), write_file("in.txt", "1\nx\n2\n"), "--max-bad-records=1"
    )
    assert result.stdout == b"1\t10000\n2\t10000\n"


def test_explain_lists_fallback_sites_and_cpython_calls(write_file):
    result = run_cli("explain", write_file("job.py", JOB), *NAMES)
    assert result.stdout.decode().splitlines() == [
        "mapper: native",
        "  job.py:16: falls back to CPython: writes a message",
        '      print("unknown", store, file=sys.stderr)',
        "  job.py:19: calls CPython for fractions.Fraction",
        '      yield self.names[store], Fraction(price) if "." in price else int(price)',
        "reducer: CPython",
        "  job.py:22: calls deque.append",
        "      TOTALS.append(sum(prices))",
        "reduce phase: one task",
        "  job.py:22: the reducer modifies a shared deque",
        "      TOTALS.append(sum(prices))",
    ]


def test_explain_lists_steps_and_aggregates(write_file):
    job = """
        import mrfast
        def words(_, line):
            yield from ((word, 1) for word in line.split())
        def total(word, counts):
            yield word, sum(counts)
        steps = [mrfast.Job(mapper=words, reducer=total), mrfast.Job(combiner=total, reducer=total)]
    """
    assert run_cli("explain", write_file("job.py", job)).stdout.decode().splitlines() == [
        "step 1 mapper: native",
        "step 1 reducer: native, summed on the map side",
        "step 2 combiner: native, aggregated in place",
        "step 2 reducer: native",
    ]


def test_explain_reports_an_init_hook_that_fails(write_file):
    result = run_cli("explain", write_file("job.py", JOB))
    assert result.returncode == 1
    assert "mapper_init failed" in result.stderr
    assert "KeyError: 'names'" in result.stderr


def test_source_modified_after_import_is_not_compiled(write_file):
    path = write_file("job.py", "def mapper(key, line):\n    yield key, 1\n")
    (step,) = loader.load_job(path).steps
    write_file("job.py", "def mapper(key, line):\n    yield key, 2\n")
    compiled = CompiledFunction(step.mapper, is_reducer=False, memory=MEMORY)
    assert compiled.vm is None
    assert "has changed since it was imported" in compiled.fallback_sites[0].reason


def test_function_is_not_compiled_if_its_containers_are_too_large_to_copy(write_file):
    job = "TABLE = dict.fromkeys(range(100_000))\ndef mapper(key, line):\n    yield key, TABLE[key]"
    (step,) = loader.load_job(write_file("job.py", job)).steps
    assert CompiledFunction(step.mapper, is_reducer=False, memory=MEMORY).vm is not None
    assert (
        CompiledFunction(step.mapper, is_reducer=False, memory=MEMORY, input_bytes=1000).vm is None
    )
    assert (
        "would not fit"
        in CompiledFunction(step.mapper, is_reducer=False, memory=1 << 20).fallback_sites[0].reason
    )


INFINITE_LOOP_JOB = """
    import mrfast
    def mapper_init():
        open(mrfast.task().params["started"], "w").close()
    def mapper(_, line):
        while line:
            pass
        yield line, 1
"""


def test_sigint_interrupts_native_infinite_loop(write_file, tmp_path):
    started = tmp_path / "started"
    job, data = write_file("job.py", INFINITE_LOOP_JOB), write_file("in.txt", "a\n")
    command = [*CLI_COMMAND, "run", job, data, f"--param=started={started}"]
    with subprocess.Popen(
        command, env=make_child_environment(), stderr=subprocess.DEVNULL
    ) as process:
        wait_until(started.exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_native_infinite_loop_times_out(write_file, tmp_path):
    options = f"--param=started={tmp_path}/started", "--task-timeout=0.2"
    result = run_cli(
        "run", write_file("job.py", INFINITE_LOOP_JOB), write_file("in.txt", "a\n"), *options
    )
    assert "made no progress" in result.stderr


def test_decimal_context_is_guarded_if_mapper_first_imports_decimal(write_file):
    job = """
        def mapper(offset, line):
            import decimal
            if offset == 0:
                decimal.getcontext().prec = 3
            yield None, decimal.Decimal(line) * 7
    """
    result = run_cli("run", "-q", write_file("job.py", job), write_file("in.txt", "1.2345\n" * 3))
    assert result.stdout == b"8.64\n" * 3
