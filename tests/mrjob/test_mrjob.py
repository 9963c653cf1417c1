"""`mrfast.mrjob`, including its intentional differences from mrjob."""

import io
import json
import sys
from collections import Counter
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrfast
from mrfast.coordinator.driver import run_job
from mrfast.errors import UsageError
from mrfast.mrjob import MRJob, MRStep, protocol
from mrfast.mrjob.step import JarStep, StepFailedException
from tests.support import TINY_BUDGET, read_parts, run_cli, run_command

SCRIPT = """
    from {package}.job import MRJob

    class Count(MRJob):
        def configure_args(self):
            super().configure_args()
            self.add_passthru_arg("--param", type=int, default=1)

        def mapper(self, _, line):
            print("noise")
            for word in line.split():
                yield word, self.options.param

        def reducer(self, word, counts):
            yield word, sum(counts)
    """
MAIN = """
    if __name__ == "__main__":
        Count.run()
        print("after")
    """


class Words(MRJob):
    def mapper(self, _, line):
        for word in line.split():
            self.increment_counter("words", len(word))
            yield word, 1

    def combiner(self, word, counts):
        yield word, sum(counts)

    def reducer(self, word, counts):
        yield word, sum(counts)


def run_mrjob(job_class, data, *arguments, budget=None):
    """Run the job with `data` as stdin, and return its output pairs and its summary."""
    job = job_class(arguments).sandbox(stdin=io.BytesIO(data))
    with job.make_runner() as runner:
        summary = runner.run_with_engine(partial(run_job, budget=budget))
        return list(job.parse_output(runner.cat_output())), summary


def test_script_importing_mrfast_mrjob_runs_under_python(write_file):
    script = write_file("count.py", SCRIPT.format(package="mrfast.mrjob") + MAIN)
    process = run_command(sys.executable, script, "--param", "2", "--workers=1", input=b"b a b\n")
    assert process.stdout == b'"a"\t2\n"b"\t4\nafter\n'
    assert "noise" in process.stderr


def test_run_command_finds_job_class_and_forwards_options(write_file, tmp_path):
    script, text = write_file("count.py", SCRIPT.format(package="mrjob")), write_file("in", "a a")
    arguments = "run", "-q", script, text, "--param", "3", "-o", tmp_path / "out"
    process = run_cli(*arguments)
    assert (process.returncode, process.stdout, process.stderr) == (0, b"", "noise\n")
    assert read_parts(tmp_path / "out") == b'"a"\t6\n'
    assert run_cli(*arguments).returncode == 2
    assert run_cli(*arguments, "--overwrite", "--cat-output").stdout == b'"a"\t6\n'
    assert b"--param" in run_cli("run", script, "--help").stdout


def test_run_command_accepts_threaded_driver_without_importing_mrjob(write_file):
    write_file("count.py", SCRIPT.format(package="mrjob"))
    driver = """
        import sys, threading, time
        from count import Count

        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        job = Count(sys.argv[1:])
        with job.make_runner() as runner:
            runner.run()
            print(dict(job.parse_output(runner.cat_output())), "mrjob.runner" in sys.modules)
        """
    process = run_cli("run", write_file("driver.py", driver), write_file("in", "a a"))
    assert process.stdout == b"{'a': 2} False\n", process.stderr


def test_mrfast_run_rejects_mrjob_script_and_suggests_make_runner(write_file):
    with pytest.raises(UsageError, match="make_runner"):
        mrfast.run(write_file("count.py", SCRIPT.format(package="mrjob")), write_file("in", "a"))


def test_runner_returns_counters_and_output(write_file, tmp_path, spill_directory):
    (tmp_path / "out").mkdir()
    job = Words([write_file("in", b"\xef\xbb\xbfa bb a\n"), "-o", tmp_path / "out"])
    with job.make_runner() as runner:
        runner.run()
        assert runner.counters() == [{"words": {"1": 2, "2": 1}}]
        assert dict(job.parse_output(runner.cat_output())) == {"a": 2, "bb": 1}
    assert read_parts(runner.get_output_dir()) == b'"a"\t2\n"bb"\t1\n'
    assert not list(spill_directory.rglob(".mrfast-*"))


def test_methods_run_natively():
    _, summary = run_mrjob(Words, b"a b a\n" * 100)
    (step,) = summary.steps
    assert {role: function.call_counts for role, function in step.function_statistics.items()} == {
        "mapper": {"native": 100},
        "combiner": {"native": 2},
        "reducer": {"native": 2},
    }


@pytest.mark.parametrize("name", ["JSONProtocol", "RawProtocol", "ReprProtocol", "PickleProtocol"])
def test_standard_protocols_make_no_python_calls(name):
    class Job(MRJob):
        INTERNAL_PROTOCOL = getattr(protocol, name)
        INPUT_PROTOCOL = OUTPUT_PROTOCOL = protocol.JSONProtocol

        def mapper_init(self):
            # This loop runs only in the task.
            for cls in (self.INTERNAL_PROTOCOL, protocol.JSONProtocol):
                cls.read = cls.write = None

        reducer_init = mapper_init

    pairs, _ = run_mrjob(Job, '"é\\n"\t"1"\n"a"\t"\\u00e9"\n'.encode())
    assert sorted(pairs) == [("a", "é"), ("é\n", "1")]


class WrappingCombiner(MRJob):
    """Wraps a value on each combiner pass, so the output shows pass counts and value order."""

    INPUT_PROTOCOL = protocol.JSONProtocol

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--sort", action="store_true")

    def sort_values(self):
        return self.options.sort

    def combiner(self, key, values):
        for value in values:
            yield key, (value,)

    def reducer(self, key, values):
        yield key, list(values)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4
)


@settings(max_examples=6)
@given(st.lists(st.tuples(JSON, JSON), min_size=5, max_size=30), st.booleans())
def test_each_value_is_combined_once_under_a_tiny_budget(pairs, sort):
    pairs = pairs * 3 + [(n % 61, n) for n in range(400)]
    data = "".join(f"{json.dumps(key)}\t{json.dumps(value)}\n" for key, value in pairs).encode()
    groups = {}
    for key, value in pairs:
        groups.setdefault(json.dumps(key), []).append([value])
    expected = [
        (json.loads(key), sorted(values, key=json.dumps) if sort else values)
        for key, values in sorted(groups.items())
    ]
    actual, summary = run_mrjob(WrappingCombiner, data, *["--sort"] * sort, budget=TINY_BUDGET)
    assert repr(actual) == repr(expected)
    assert summary.counters["SPILLS"] > 2


def test_stateful_reducer_receives_every_key():
    class Top(Words):
        def reducer_init(self):
            self.counts = Counter()

        def reducer(self, word, counts):
            self.counts[word] = sum(counts)

        def reducer_final(self):
            yield from self.counts.most_common(1)

    data = b"".join(b"word%d\n" % n for n in [*range(40_000), 7])
    assert run_mrjob(Top, data)[0] == [("word7", 2)]


def test_equal_keys_with_different_pickles_form_one_group():
    class Job(Words):
        INTERNAL_PROTOCOL = protocol.PickleProtocol

        def mapper(self, _, line):
            yield (line, line), 1
            yield (line, line.upper().lower()), 1

    assert run_mrjob(Job, b"ab\n")[0] == [(["ab", "ab"], 2)]


def test_newline_in_raw_value_does_not_split_record():
    class Job(MRJob):
        INTERNAL_PROTOCOL = protocol.RawProtocol

        def mapper(self, _, line):
            yield line, "x\ny"

        def reducer(self, key, values):
            yield key, list(values)

    assert run_mrjob(Job, b"a\n")[0] == [("a", ["x\ny"])]


def create_job_class(*steps, **attributes):
    return type("Job", (MRJob,), {"steps": lambda self: list(steps), **attributes})


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (
            create_job_class(MRStep(mapper=lambda _, line: [(1, 1 / int(line))])),
            r"STDIN, line 2\n  record: '0'(.|\n)*ZeroDivisionError",
        ),
        (
            create_job_class(MRStep(mapper=lambda _, line: [(line, {1})])),
            r"mapper yielded \('1', \{1\}\), which JSONProtocol cannot write: .* set is not JSON",
        ),
        (
            create_job_class(MRStep(combiner=lambda key, values: 1 / 0)),
            "combiner failed on key None",
        ),
        (
            create_job_class(
                MRStep(mapper=lambda *_: None), INPUT_PROTOCOL=protocol.JSONValueProtocol
            ),
            "line 3: JSONValueProtocol cannot read b'print",
        ),
        (
            create_job_class(
                MRStep(mapper=lambda *_: None), INPUT_PROTOCOL=protocol.ReprValueProtocol
            ),
            "line 3: ReprValueProtocol cannot read b'print",
        ),
        (create_job_class(MRStep(mapper_pre_filter="absent")), "mapper_pre_filter .* status 127"),
        (
            create_job_class(MRStep(reducer_cmd="false")),
            r"reducer_cmd \(false\) exited with status 1",
        ),
    ],
)
def test_local_runner_raises_step_failed_with_context(job, message):
    runner = job(["-r", "local"]).sandbox(io.BytesIO(b"1\n0\nprint(1)\n")).make_runner()
    with runner, pytest.raises(StepFailedException, match=message):
        runner.run()


def test_inline_runner_raises_original_exception():
    job = create_job_class(MRStep(mapper_init=lambda: {}["absent"]))([]).sandbox()
    with job.make_runner() as runner, pytest.raises(KeyError):
        runner.run()


def test_bad_lines_can_be_skipped():
    job = create_job_class(
        MRStep(mapper_init=lambda: None), INPUT_PROTOCOL=protocol.JSONValueProtocol
    )
    assert run_mrjob(job, b"1\n{\n3\n", "--max-bad-records=1")[0] == [(None, 1), (None, 3)]


def test_unsupported_runners_and_steps_are_rejected(write_file):
    with pytest.raises(ValueError, match="emr needs mrjob itself"):
        Words(["--region", "x", "-r", "emr"])
    with pytest.raises(UsageError, match="JarStep needs Hadoop or Spark"):
        JarStep(jar="a.jar")
    with pytest.raises(ValueError, match="both mapper_cmd and mapper_init"):
        MRStep(mapper_cmd="cat", mapper_init=print)
    spark = "from mrjob.job import MRJob\nclass Job(MRJob):\n  def spark(self, a, b): pass"
    process = run_cli("run", write_file("spark.py", spark), write_file("in", ""))
    assert process.returncode == 2
    assert "SparkStep needs Hadoop or Spark" in process.stderr


def test_single_phase_runs_on_sandbox_streams():
    job = Words(["--mapper"]).sandbox(stdin=io.BytesIO(b"ab\n"))
    job.execute()
    assert job.stdout.getvalue() == b'"ab"\t1\n'
    assert job.stderr.getvalue() == b"reporter:counter:words,2,1\n"
