"""An aggregate applies only if no hook, other task or other input can invalidate its premise."""

import json
import textwrap

import pytest

import mrfast
from mrfast.compiler.analysis.reachability import MAX_CONTAINER_SIZE, ReachableCode
from mrfast.compiler.errors import STRICT_VARIABLE
from tests.support import run_cli

# The last three values sum to zero, so a preceding float is rounded unless they are summed first.
INT_LINES = "3\n100\n1000\n-1103\n"
INT_MAPPER = "def mapper(_, line): yield 'key', int(line)\n"
SUM_REDUCER = "def reducer(key, values): yield key, sum(values)\n"
AGGREGATE_REDUCER = "aggregate = sum\ndef reducer(key, values): yield key, aggregate(values)\n"
HELPERS = """
aggregate = sum
def select_max():
    global aggregate
    aggregate = max
"""


def run_both_modes(job, *inputs, **options):
    """Assert that the outputs are equal, and return whether compilation shuffled fewer bytes."""
    compiled, interpreted = (
        mrfast.run(job, *inputs, no_compile=flag, **options) for flag in (False, True)
    )
    assert repr(list(compiled)) == repr(list(interpreted))
    return compiled.counters["REDUCE_SHUFFLE_BYTES"] < interpreted.counters["REDUCE_SHUFFLE_BYTES"]


def write_job(write_file, *parts):
    return write_file("job.py", "import mrfast\n" + "".join(map(textwrap.dedent, parts)))


@pytest.mark.parametrize(
    "source",
    [
        "def reducer_init():\n global aggregate\n aggregate = max",
        "def reducer_init(): globals()['aggre' + 'gate'] = max",
        "def reducer_init(): exec('global aggregate; aggregate = max')",
        "NAMES = globals()\ndef reducer_init(): NAMES.update(aggregate=max)",
        "def select():\n global aggregate\n aggregate = max\nHOOKS = {'a': [select]}\n"
        "def reducer_init(): HOOKS['a'][0]()",
        f"def select():\n global aggregate\n aggregate = max\n"
        f"HOOKS = [None] * {MAX_CONTAINER_SIZE} + [select]\ndef reducer_init(): HOOKS[-1]()",
        "def select():\n global aggregate\n aggregate = max\nHOOKS = [select]\n"
        "def mapper_init(): HOOKS.clear()\ndef reducer_init(): HOOKS[0]()",
        "aggregate = max\ndef mapper_init():\n global aggregate\n aggregate = sum",
        "def reducer(key, values):\n global aggregate\n aggregate = max\n"
        " yield key, aggregate(values)",
        "def aggregate(values): return sum(values)\n"
        "def reducer_init(): aggregate.__code__ = (lambda values: max(values)).__code__",
        "def aggregate(values): return sum(values)\ndef reducer_init():\n global sum\n sum = max",
        "def aggregate(values): return sum(values)\n"
        "def reducer_init():\n import builtins\n builtins.sum = lambda v, *a: max(v, default=0)",
        "import builtins\nbuiltins.sum = lambda v, *a: max(v, default=0)\naggregate = sum",
        "def create_closures():\n selected = sum\n def select():\n  nonlocal selected\n"
        "  selected = max\n return select, lambda values: selected(values)\n"
        "reducer_init, aggregate = create_closures()",
        "class Settings: function = sum\nassign = setattr\n"
        "def aggregate(values): return Settings.function(values)\n"
        "def reducer_init(): assign(Settings, 'function', max)",
        "import sum_helpers\ndef aggregate(values): return sum_helpers.aggregate(values)\n"
        "def reducer_init(): sum_helpers.select_max()",
        "import sum_helpers\ndef aggregate(values): return sum_helpers.aggregate(values)\n"
        "def reducer_init():\n import sum_patch",
        "class Totals:\n function = sum\n def reduce(self, key, values):\n  self = Extremes\n"
        "  yield key, self.function(values)\nclass Extremes: function = max\n"
        "reducer = Totals().reduce",
    ],
)
def test_reducer_whose_aggregate_is_rebound_receives_every_value(source, write_file):
    write_file("sum_helpers.py", HELPERS)
    write_file("sum_patch.py", "import sum_helpers\nsum_helpers.select_max()")
    job = write_job(write_file, INT_MAPPER, AGGREGATE_REDUCER, source)
    assert run_cli("run", "-q", job, write_file("in.txt", INT_LINES)).stdout == b"key\t1000\n"


@pytest.mark.parametrize(
    "source",
    [
        "parse = int\ndef mapper_init():\n global parse\n parse = float if is_first() else int\n"
        "def mapper(_, line): yield 'key', parse(line)",
        "def mapper_init():\n global int\n int = float if is_first() else int\n" + INT_MAPPER,
        "PARSERS = {'a.txt': float, 'b.txt': int}\n"
        "def mapper(_, line): yield 'key', PARSERS[mrfast.task().input_file[-5:]](line)",
        "TABLE = {}\ndef mapper_init(): TABLE['parse'] = float if is_first() else int\n"
        "def mapper(_, line): yield 'key', TABLE['parse'](line)",
        "import os\nPARSERS = {'True': float, 'False': int}\n"
        "def mapper_init(): os.environ['IS_FIRST'] = str(is_first())\n"
        "def mapper(_, line): yield 'key', PARSERS[os.getenv('IS_FIRST')](line)",
        "class Parsers: a, b = float, int\n"
        "def mapper(_, line): yield 'key', getattr(Parsers, mrfast.task().input_file[-5])(line)",
        "class Job:\n def parse(self, line): return int(line)\n def start(self):\n"
        "  if is_first(): self.parse = float\n"
        " def map(self, _, line): yield 'key', self.parse(line)\n"
        "JOB = Job()\nmapper, mapper_init = JOB.map, JOB.start",
    ],
)
def test_ints_are_not_summed_if_another_task_yields_floats(source, write_file):
    prelude = "def is_first(): return mrfast.task().input_file.endswith('a.txt')\n"
    job = write_job(write_file, prelude, SUM_REDUCER, source)
    inputs = write_file("a.txt", "0.1" + " " * 20 + "\n"), write_file("b.txt", INT_LINES)
    assert not run_both_modes(job, *inputs, split_size=24)


@pytest.mark.parametrize(
    ("first_input", "is_summed"),
    [
        ("lambda _, line: [('key', 0.1)]", False),
        ("mrfast.Job(mapper_final=lambda: [('key', 0.1)])", False),
        ("mrfast.Job(mapper_init=lambda: [('key', 0.1)])", False),
        (
            "mrfast.Job(batch_mapper=lambda batch: (pyarrow.array(['key']), pyarrow.array([0.1])))",
            False,
        ),
        ("lambda _, line: [('key', __import__('math').pi)]", False),
        ("mrfast.Job(input_format='bytes')", True),
        ("count_lines", True),
    ],
)
def test_every_named_input_must_yield_ints(first_input, is_summed, write_file):
    source = f"""
        {"import pyarrow" * ("pyarrow" in first_input)}
        def count_lines(_, line): yield 'key', 1
        def parse_ints(_, line): yield 'key', int(line)
        inputs = {{'first': {first_input}, 'second': parse_ints}}
    """
    job = write_job(write_file, INT_MAPPER, SUM_REDUCER, source)
    inputs = {"first": write_file("a.txt", "1\n"), "second": write_file("b.txt", INT_LINES * 9)}
    assert run_both_modes(job, inputs) == is_summed


@pytest.mark.parametrize(
    "source",
    [
        """
        import heapq, json, logging, re
        class Top(mrfast.Job):
            def mapper_init(self):
                logging.basicConfig()
                self.pattern, self.ignored = re.compile("[0-9]+"), set(json.loads("[]"))
                self.line_count, self.normalize = 0, str.lower
            def mapper(self, _, line):
                self.line_count += 1
                logging.debug(line)
                for word in self.pattern.findall(self.normalize(line)):
                    if word not in self.ignored and not mrfast.task().params.get("skip"):
                        yield word, 1
            def reducer_init(self):
                self.heap, self.sum = [], 0
            def reducer(self, word, counts):
                heapq.heappush(self.heap, (sum(counts), word))
            def reducer_final(self):
                yield from self.heap
        """,
        f"""
        from dataclasses import dataclass
        WEIGHTS = {{str(number): [number] for number in range({5 * MAX_CONTAINER_SIZE})}}
        @dataclass(frozen=True)
        class Row:
            text: str
        def mapper(_, line):
            import os
            yield os.getenv("UNSET", "key"), len(WEIGHTS.get(Row(line).text, ()))
        {SUM_REDUCER}
        """,
    ],
    ids=["hooks", "tables"],
)
def test_ordinary_hooks_and_tables_keep_the_implicit_sum(source, write_file):
    assert run_both_modes(write_job(write_file, source), write_file("in.txt", INT_LINES * 9))


@pytest.mark.parametrize(
    "source",
    [
        "def mapper_final():\n global aggregate\n aggregate = max",
        "def mapper(_, line):\n global aggregate\n aggregate = max\n yield 'key', int(line)",
        "TABLE = {'function': sum}\ndef aggregate(values): return TABLE['function'](values)\n"
        "def mapper_final(): TABLE['function'] = max",
    ],
)
def test_combiner_whose_aggregate_is_rebound_is_not_aggregated(source, write_file):
    job = write_job(write_file, INT_MAPPER, AGGREGATE_REDUCER, "combiner = reducer\n", source)
    assert list(mrfast.run(job, write_file("in.txt", INT_LINES))) == [("key", 1000)]


def test_ordinary_mrjob_script_keeps_the_implicit_sum(write_file, tmp_path):
    source = """
        import logging, re
        from mrjob.compat import jobconf_from_env
        from mrjob.job import MRJob
        LOG = logging.getLogger(__name__)
        class Count(MRJob):
            def configure_args(self):
                super().configure_args()
                self.add_passthru_arg("--min-length", type=int, default=1)
            def mapper_init(self):
                self.pattern = re.compile("[0-9]+")
            def mapper(self, _, line):
                LOG.debug(line)
                self.set_status(line)
                self.increment_counter("lines", jobconf_from_env("map.input.file"))
                for word in self.pattern.findall(line):
                    if len(word) >= self.options.min_length:
                        yield word, 1
            def reducer(self, word, counts):
                yield word, sum(counts)
    """
    paths = write_file("job.py", source), write_file("in.txt", INT_LINES * 9)
    sizes = []
    for name, *flags in (["compiled"], ["interpreted", "--no-compile"]):
        run_cli("run", *paths, "-o", tmp_path / name, *flags)
        report = json.loads((tmp_path / name / "_report.json").read_text())
        sizes.append(report["counters"]["REDUCE_SHUFFLE_BYTES"])
    assert sizes[0] < sizes[1]


@pytest.mark.parametrize(
    "source",
    [
        "def mapper_init(): print(vars(mrfast.Job()))",
        "def mapper_init(name='job'): print('%(name)s' % locals())",
        "class Settings:\n def __repr__(self): return repr(self.__dict__)\n"
        "SETTINGS = Settings()\ndef mapper_init(): setattr(SETTINGS, 'level', 1)",
    ],
)
def test_attribute_reflection_keeps_the_implicit_sum(source, write_file):
    job = write_job(write_file, INT_MAPPER, SUM_REDUCER, source)
    assert run_both_modes(job, write_file("in.txt", INT_LINES * 9))


def test_reducer_that_reads_its_values_through_locals_is_not_aggregated(write_file):
    reducer = "def reducer(key, values): yield key, max(locals()['values']) + sum(values)"
    assert not run_both_modes(
        write_job(write_file, INT_MAPPER, reducer), write_file("in.txt", INT_LINES)
    )


@pytest.mark.parametrize(
    "input_file", ["jobconf_from_env('map.input.file', '')", "environ.get('map_input_file', '')"]
)
def test_mrjob_mapper_chosen_by_input_file_matches_no_compile(input_file, write_file):
    source = f"""
        from os import environ
        from mrjob.compat import jobconf_from_env
        from mrjob.job import MRJob
        from mrjob.step import MRStep
        class Job(MRJob):
            def map_ints(self, _, line): yield "key", int(line)
            def map_floats(self, _, line): yield "key", float(line)
            def reducer(self, key, values): yield key, sum(values)
            def steps(self):
                mapper = self.map_floats if {input_file}.endswith("a.txt") else self.map_ints
                return [MRStep(mapper=mapper, reducer=self.reducer)]
    """
    # Each large int is rounded when it is added to the float, unless the ints are summed first.
    inputs = write_file("a.txt", "0.5\n"), write_file("b.txt", f"{2**60 + 1}\n{-(2**60)}\n")
    command = "run", "-q", write_file("job.py", source), *inputs
    assert run_cli(*command).stdout == run_cli(*command, "--no-compile").stdout


def test_exception_during_the_scan_makes_it_incomplete(monkeypatch):
    monkeypatch.delenv(STRICT_VARIABLE)

    class Unhashable(type):
        __hash__ = None

    class Settings(metaclass=Unhashable):
        pass

    settings, number = Settings(), 1
    assert ReachableCode(lambda: number).is_complete
    assert not ReachableCode(lambda: settings).is_complete


@pytest.mark.parametrize("role", ["combiner", "reducer"])
@pytest.mark.parametrize("hook", ["select_max", "lambda: select_max()"])
def test_mrjob_init_hook_rebinds_the_aggregate(role, hook, write_file):
    source = f"""
        from mrjob.job import MRJob
        from mrjob.step import MRStep
        aggregate = sum
        def select_max():
            global aggregate
            aggregate = max
        {INT_MAPPER}
        def reduce(key, values): yield key, aggregate(values)
        def create_step(): return MRStep(mapper=mapper, {role}=reduce, {role}_init={hook})
        class Job(MRJob):
            def steps(self): return [create_step()]
    """
    job = write_file("job.py", source)
    assert run_cli("run", "-q", job, write_file("in.txt", INT_LINES)).stdout == b'"key"\t1000\n'


@pytest.mark.parametrize(
    "source",
    [
        "def combiner(key, values): yield 'all', key",
        "ORDER = []\nreducers = 4\ndef partitioner(key, count):\n"
        " if key not in ORDER: ORDER.append(key)\n return ORDER.index(key)",
    ],
    ids=["combiner", "partitioner"],
)
def test_set_order_is_kept_if_map_side_code_can_observe_it(source, write_file):
    prelude = """
        def mapper(_, line):
            for number in set(map(int, line.split())): yield number, 1
        def reducer(key, values): yield key, list(values)
    """
    run_both_modes(write_job(write_file, prelude, source), write_file("in.txt", "9 16 1 8 9\n"))


@pytest.mark.parametrize(
    "source",
    [
        "def call(function, name): return function('b')\n"
        "def mapper(_, row): yield row['a'], call(row.get, 'a')",
        "import sys\ndef get_b(): return sys._getframe(1).f_locals['row']['b']\n"
        "def mapper(_, row): yield row['a'], get_b()",
        "def mapper(_, row): yield row['a'], 'unused'\n"
        "def mapper_init(): mapper.__code__ = (lambda _, row: [(row['a'], row['b'])]).__code__",
        "get_variables = locals\ndef mapper(_, row): yield row['a'], get_variables()['row']['b']",
    ],
)
def test_columns_are_not_projected_if_the_row_escapes(source, write_file):
    job = write_job(write_file, "input_format = 'csv'\n", source)
    assert list(mrfast.run(job, write_file("in.csv", "a,b\n1,2\n"))) == [("1", "2")]


def test_process_with_decimal_flags_set_is_not_reused(write_file):
    source = """
        import decimal
        def mapper(_, line):
            if line == "flags":
                yield line, decimal.getcontext().flags[decimal.Inexact]
            else:
                yield line, decimal.Decimal(line) / 3
    """
    inputs = write_file("a.txt", "1.000000000\n"), write_file("b.txt", "flags\n")
    result = mrfast.run(write_job(write_file, source), *inputs, split_size=12, workers=1)
    assert dict(result)["flags"] is False
