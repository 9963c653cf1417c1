"""The state that a task inherits from its job file: modules, random generators and open files."""

import csv
import gzip
import os
import random
import sys
import textwrap
import threading

import numpy as np
import pytest

import mrfast
from mrfast.compiler.errors import STRICT_VARIABLE
from tests.support import run_cli, run_command

# run_job(job) returns the values of three map tasks. `mode` selects how their processes start.
PRELUDE = """
import os, sys, threading
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import mrfast

if sys.argv[1] == "fork_server":
    threading.Thread(target=threading.Event().wait, daemon=True).start()

def start_job(job, **options):
    options = {"split_size": 2, "workers": 2, **options}
    if sys.argv[1] == "submit":
        return mrfast.submit(job, "in.txt", **options).result()
    assert (len(os.listdir("/proc/self/task")) == 1) == (sys.argv[1] == "fork")
    return mrfast.run(job, "in.txt", **options)

def run_job(job, **options):
    result = start_job(job, **options)
    assert result.counters["TOTAL_LAUNCHED_MAPS"] == 3
    return [value for _, value in result]
"""
MRJOB_SCRIPT = """
import random
from mrfast.mrjob.job import MRJob

random.seed(1)

class Draw(MRJob):
    def mapper(self, _, line):
        yield line, random.random()

if __name__ == "__main__":
    Draw.run()
"""


@pytest.fixture(params=["fork", "fork_server", "submit"])
def mode(request):
    return request.param


@pytest.fixture
def run_script(write_file, tmp_path, mode):
    write_file("in.txt", "a\nb\nc\n")

    def run_script(source):
        script = write_file("caller/script.py", PRELUDE + textwrap.dedent(source))
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        process = run_command(sys.executable, script, mode, cwd=tmp_path, env=environment)
        assert (process.returncode, process.stderr) == (0, ""), process.stderr
        return process.stdout.decode()

    return run_script


def format_job(header, expression):
    return f"{textwrap.dedent(header)}\ndef mapper(_, line):\n    yield line, {expression}\n"


def test_each_job_imports_its_own_modules(write_file, run_script):
    for name in ("first", "second", "caller"):
        for module in ("helpers", "lazy", "package/inner", f"../{name}-library/extra"):
            write_file(f"{name}/{module}.py", f"NAME = {name!r}")
        write_file(f"{name}/package/__init__.py", "")
        header = f"""
            import sys, helpers, package.inner
            sys.path.append("{name}-library")
            import extra
        """
        names = "{helpers.NAME, package.inner.NAME, extra.NAME, __import__('lazy').NAME}"
        write_file(f"{name}/job.py", format_job(header, names))
    run_script("""
        import helpers
        path = list(sys.path)
        for name in ("first", "second", "first", "caller"):
            assert run_job(f"{name}/job.py") == [{name}] * 3
        import lazy, package.inner
        assert sys.modules["helpers"] is helpers and sys.path == path
        assert {helpers.NAME, lazy.NAME, package.inner.NAME} == {"caller"}
    """)


@pytest.mark.parametrize("directory", ["jobs", "caller"])
def test_edit_with_equal_size_and_mtime_takes_effect(write_file, run_script, directory):
    write_file(
        f"{directory}/job.py", format_job("import helpers", "helpers.N + __import__('lazy').N")
    )
    run_script(f"""
        for number in range(3):
            for path in ("{directory}/helpers.py", "{directory}/lazy.py"):
                with open(path, "w") as file:
                    file.write(f"N = {{number}}")
                os.utime(path, (1000, 1000))
            if "{directory}" == "caller":
                import helpers
            assert run_job("{directory}/job.py") == [2 * number] * 3
    """)


def test_closures_share_a_nonlocal_variable(write_file, run_script):
    source = """
        def create_functions():
            table = None
            def mapper_init():
                nonlocal table
                table = "loaded"
            def mapper(index, item):
                yield item, table
            return mapper_init, mapper
        mapper_init, mapper = create_functions()
    """
    write_file("jobs/job.py", source)
    run_script("assert set(run_job('jobs/job.py')) == {'loaded'}")


def test_earlier_result_keeps_its_classes(write_file, run_script):
    for name in ("first", "second"):
        write_file(f"{name}/helpers.py", f"class Record:\n    origin = {name!r}")
        write_file(f"{name}/job.py", format_job("", "__import__('helpers').Record()"))
    write_file("second/read.py", format_job("import helpers", "line.origin").replace("line,", "1,"))
    write_file(
        "first/check.py",
        "import helpers\ndef mapper(key, value):\n    yield key, type(value) is helpers.Record",
    )
    run_script("""
        import pickle
        first, second = start_job("first/job.py"), start_job("second/job.py")
        assert {value.origin for _, value in second} == {"second"}
        assert {value.origin for _, value in first} == {"first"}
        assert pickle.loads(pickle.dumps(list(first)))[0][1].origin == "first"
        assert {value for _, value in mrfast.run("second/read.py", first)} == {"first"}
        assert {value for _, value in mrfast.run("first/check.py", first)} == {True}
        identity = mrfast.run(mrfast.Job(mapper=lambda key, value: [(key, value)]), first)
        with open("first/helpers.py", "w") as file:
            file.write("class Record: origin = 'edited'")
        assert {value.origin for value in run_job("first/job.py")} == {"edited"}
        assert {value.origin for _, value in (*first, *identity)} == {"first"}
    """)


def test_unseeded_generators_have_a_stream_per_task(write_file, run_script):
    header = """
        import random, numpy as np
        from random import random as draw
        from numpy.random import rand
        np.random.seed()
        fresh, used = random.Random(), random.Random()
        used.choices("ab", k=1000)
        generators = {"new": np.random.default_rng(), "legacy": np.random.RandomState()}
    """
    draws = "[draw(), rand(), fresh.random(), used.random()]"
    write_file("job.py", format_job(header, draws + " + [g.random() for g in generators.values()]"))
    run_script("""
        import random, numpy as np
        random.seed(1), np.random.seed(1)
        job = mrfast.Job(mapper=lambda _, line: [(line, [random.random(), np.random.rand()])])
        tasks = run_job("job.py") + run_job("job.py") + run_job(job) + run_job(job)
        assert len({number for draws in tasks for number in draws}) == 6 * 6 + 6 * 2
    """)


@pytest.mark.parametrize("seeding_file", ["job.py", "helpers.py"])
def test_seeded_generators_have_equal_state_in_every_task(write_file, run_script, seeding_file):
    files = {"job.py": "", "helpers.py": ""}
    files[seeding_file] = """
import random, numpy
def seed_all():
    random.seed(1), numpy.random.seed(2), random.random()
seed_all()
"""
    header = """
import helpers, random, numpy as np
seeded, large = random.Random("text"), np.random.default_rng(2**127 + 1)
seeded.random()
"""
    draws = "[random.random(), np.random.rand(), seeded.random(), large.random()]"
    write_file("jobs/helpers.py", files["helpers.py"])
    write_file("jobs/job.py", format_job(files["job.py"] + header, draws))
    write_file("jobs/unseeded.py", format_job("import random", "random.random()"))
    first, text = random.Random(1), random.Random("text")
    first.random(), text.random()
    expected = [first.random(), np.random.RandomState(2).rand(), text.random()]
    expected.append(np.random.default_rng(2**127 + 1).random())
    run_script(f"""
        import random
        state = random.getstate()
        assert run_job("jobs/job.py") == run_job("jobs/job.py") == [{expected}] * 3
        assert len(set(run_job("jobs/unseeded.py"))) == 3
        assert random.getstate() == state
    """)


def test_seed_of_imported_job_module_applies(write_file, run_script):
    write_file("caller/job.py", format_job("import random\nrandom.seed(1)", "random.random()"))
    run_script(
        f"import job; assert run_job(job) == run_job(job) == [{random.Random(1).random()}] * 3"
    )


def test_seeded_caller_is_repeatable(run_script):
    source = """
        import random
        random.seed(1)
        print(run_job(mrfast.Job(mapper=lambda _, line: [(line, random.random())])))
    """
    assert run_script(source) == run_script(source)


@pytest.mark.parametrize("command", [["-m", "mrfast", "run"], []])
def test_seed_in_mrjob_script_applies(write_file, command):
    inputs = write_file("a.txt", "a\n"), write_file("b.txt", "b\n")
    process = run_command(sys.executable, *command, write_file("script.py", MRJOB_SCRIPT), *inputs)
    assert process.stdout.decode().split()[1::2] == [str(random.Random(1).random())] * 2


def test_writes_to_open_files_appear_once(write_file, run_script, tmp_path):
    source = """
        import atexit, csv, gzip, logging, mrfast

        text, binary = open("text", "w"), open("binary", "ab")
        table = csv.writer(open("table", "w", newline=""), delimiter=";")
        logging.basicConfig(filename="log", level="INFO", format="%(levelname)s %(message)s")
        logging.getLogger("mrfast").setLevel("ERROR")
        text.write("header\\n")
        atexit.register(text.write, "footer\\n")

        def mapper_init():
            global unclosed
            unclosed = gzip.open(f"{mrfast.task().partition}.gz", "wt")
            atexit.register(unclosed.write, " at exit")

        def mapper(_, line):
            text.write(line + "\\n"), binary.write(line.encode()), unclosed.write(line)
            table.writerow([line, 1]), logging.info(line)
            yield line, 1
    """
    write_file("job.py", source)
    run_script("run_job('job.py', workers=1)")
    assert (tmp_path / "text").read_text() == "header\na\nb\nc\nfooter\n"
    assert (tmp_path / "binary").read_text() == "abc"
    assert (tmp_path / "log").read_text() == "INFO a\nINFO b\nINFO c\n"
    rows = csv.reader((tmp_path / "table").read_text().splitlines(), delimiter=";")
    assert list(rows) == [[line, "1"] for line in "abc"]
    assert gzip.decompress((tmp_path / "2.gz").read_bytes()) == b"c at exit"


@pytest.mark.parametrize("file_mode", ["w", "a"])
def test_file_of_an_imported_module_is_opened_once(write_file, run_script, tmp_path, file_mode):
    write_file("jobs/side.py", f"file = open('side', {file_mode!r})\nfile.write('header ')")
    write_file("jobs/helpers.py", "import side\ndef log_line(line):\n    side.file.write(line)")
    write_file("jobs/job.py", format_job("from helpers import log_line", "log_line(line)"))
    run_script("run_job('jobs/job.py', workers=1)")
    assert (tmp_path / "side").read_text() == "header abc"


@pytest.mark.parametrize("codec", ["gzip", "bz2", "lzma"])
def test_tasks_write_to_a_compressed_file_of_the_job(write_file, tmp_path, codec):
    header = f"import {codec}\nfile = {codec}.open('side', 'wt')\nfile.write('header\\n')"
    job = write_file("job.py", format_job(header, "print(line, file=file)"))
    process = run_cli(
        "run", job, write_file("in.txt", "a\nb\nc\n"), "--split-size", "2", cwd=tmp_path
    )
    assert process.returncode == 0, process.stderr
    data = pytest.importorskip(codec).decompress((tmp_path / "side").read_bytes())
    assert sorted(data.split()) == [b"a", b"b", b"c", b"header"]


def test_each_task_reads_an_open_file_from_the_same_offset(write_file, run_script):
    write_file("table.txt", "header\n" + "x" * 100_000)
    write_file(
        "job.py", format_job("file = open('table.txt')\nfile.readline()", "len(file.read())")
    )
    run_script("assert run_job('job.py') == [100_000] * 3")


def test_failed_flush_fails_the_job(write_file, run_script):
    write_file("job.py", format_job("file = open('/dev/full', 'w')", "file.write(line)"))
    message = run_script("""
        try:
            run_job("job.py")
        except mrfast.JobError as error:
            print(error)
    """)
    assert "/dev/full: No space left on device" in message


def test_job_file_can_submit_a_job_while_it_loads(write_file, run_script):
    header = "import mrfast\npairs = list(mrfast.submit(mrfast.Job(), [7]).result())"
    write_file("job.py", format_job(header, "pairs"))
    run_script("assert run_job('job.py') == [[(0, 7)]] * 3")


def test_job_can_refer_to_an_instance_of_an_unhashable_class(write_file, monkeypatch):
    monkeypatch.delenv(STRICT_VARIABLE)  # the compiler cannot inspect this class
    header = """
        import random
        class Unhashable(type):
            __hash__ = None
        instance = Unhashable("Record", (), {"value": 7})()
        file = open("/dev/null", "w")
    """
    process = run_cli(
        "run",
        write_file("job.py", format_job(header, "instance.value")),
        write_file("in.txt", "a\n"),
    )
    assert process.stdout == b"a\t7\n", process.stderr


def test_job_file_can_wait_for_threads_that_run_jobs(write_file, run_script):
    write_file("inner/helpers.py", "NAME = 'inner'")
    write_file("inner/job.py", format_job("import helpers", "helpers.NAME"))
    write_file("outer/helpers.py", "NAME = 'outer'")
    header = """
        import mrfast
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2) as pool:
            names = list(pool.map(lambda job: dict(mrfast.run(job, [7]))[7], ["inner/job.py"] * 2))
        import helpers
    """
    write_file("outer/job.py", format_job(header, "[*names, helpers.NAME]"))
    run_script("assert run_job('outer/job.py') == [['inner', 'inner', 'outer']] * 3")


def test_loading_a_job_file_restores_thread_start(write_file):
    original_start = threading.Thread.start
    assert list(mrfast.run(write_file("job.py", "def mapper(_, item): yield item, 1"), [7])) == [
        (7, 1)
    ]
    assert threading.Thread.start is original_start


@pytest.mark.parametrize(
    "expression",
    [
        "open('data/' + 'n'.upper()).read()",
        "pathlib.Path(__file__).parent.parent.joinpath('data', 'N').read_text()",
        "os.read(os.open('data/N', os.O_RDONLY), 9).decode()",
        "max(glob.glob('data/v*'))[6:]",
        "os.environ['NUMBER']",
    ],
)
def test_module_runs_again_only_if_its_data_has_changed(write_file, run_script, expression):
    write_file("data/v", "")
    write_file("jobs/helpers.py", f"import glob, os, pathlib\nprint('import')\nN = {expression}")
    write_file("jobs/job.py", format_job("import helpers\nprint('load', flush=True)", "helpers.N"))
    run_script("""
        import contextlib, io
        for text in ("1", "22", "333"):
            os.environ["NUMBER"] = text
            for path in ("data/N", "data/v" + text):
                with open(path, "w") as file:
                    file.write(text)
            with contextlib.redirect_stdout(io.StringIO()) as output:
                assert run_job("jobs/job.py") == run_job("jobs/job.py") == [text] * 3
            assert output.getvalue().split() == ["import", "load", "load"]
    """)


def test_edit_after_the_callers_import_takes_effect_without_bytecode(write_file, run_script):
    write_file("caller/helpers.py", "N = 1")
    write_file("caller/job.py", format_job("import helpers", "helpers.N"))
    run_script("""
        sys.dont_write_bytecode = True
        import helpers
        with open("caller/helpers.py", "w") as file:
            file.write("N = 2")
        assert run_job("caller/job.py") == [2] * 3
    """)


def test_tasks_see_changes_to_a_modules_globals(write_file, run_script):
    helpers = """
import random, threading
LIMIT, TABLE, HANDLERS, MISSING, lock, generator = 0, {"a": [0]}, [], object(), None, None
class Frozen(type):
    def __setattr__(cls, name, value):
        raise AttributeError(name)
class Settings:
    size = scale = 0
class Registry(metaclass=Frozen):
    HANDLERS = HANDLERS
settings = Settings()
def get_settings(default=MISSING):
    values = LIMIT, TABLE["a"][0], Settings.size, settings.scale, Registry.HANDLERS[0]()
    return [*values, default is MISSING], generator.random()
"""
    header = """
        import helpers, random, threading
        helpers.LIMIT, helpers.TABLE["a"][0] = 1, 2
        helpers.Settings.size, helpers.settings.scale = 3, 4
        helpers.HANDLERS.append(lambda: 5)
        helpers.lock, helpers.generator = threading.Lock(), random.Random()
    """
    write_file("jobs/helpers.py", helpers)
    write_file("jobs/job.py", format_job(header, "helpers.get_settings()"))
    run_script("""
        values, draws = zip(*run_job("jobs/job.py"))
        assert values == ([1, 2, 3, 4, 5, True],) * 3 and len(set(draws)) == 3
    """)


def test_tasks_see_module_globals_assigned_by_caller(write_file, run_script):
    write_file("caller/settings.py", "N = 0")
    write_file("caller/job.py", format_job("import settings", "settings.N"))
    run_script("""
        import job, settings
        submissions = []
        for settings.N in (1, 2):
            assert run_job(job) == run_job("caller/job.py") == [settings.N] * 3
        for settings.N in (3, 4):
            submissions.append(mrfast.submit(job, "in.txt"))
        assert [dict(future.result())["a"] for future in submissions] == [3, 4]
    """)


@pytest.mark.parametrize(
    ("statement", "stream_count"),
    [
        ("random.seed(time.time())", 3),
        ("random.seed()", 3),
        ("random.seed(config.SEED % 1000 + 0.5)", 3),
        ("config.set_seed()", 3),
        ("config.set_seed(os.urandom(8))", 3),
        ("seed = random.randrange(2**32); random.seed(seed)", 3),
        ("random = random.Random(os.getpid())", 3),
        ("fixed = random.Random(1); random = random.Random(config.SEED)", 3),
        ("other = random.Random(config.SEED); random = random.Random(1)", 1),
        ("started = time.time(); config.set_seed(42)", 1),
        ("os.environ['S'] = str(6 * 7); random.seed(os.getenv('S', time.time()))", 1),
        ("random.seed(datetime.date.today().toordinal())", 1),
        ("random.seed(1); random.seed(random.randrange(2**32))", 1),
    ],
)
@pytest.mark.parametrize("mode", ["fork"])
def test_only_a_fixed_seed_gives_tasks_one_stream(write_file, run_script, statement, stream_count):
    config = """
from time import time_ns as get_time
import random
SEED = get_time()
def set_seed(value=None):
    if value is None:
        value = get_time()
    random.seed(value)
"""
    write_file("jobs/config.py", config)
    header = f"import config, datetime, os, random, time\n{statement}"
    write_file("jobs/job.py", format_job(header, "random.random()"))
    assert run_script("print(len(set(run_job('jobs/job.py'))))") == f"{stream_count}\n"


def test_clock_seed_of_imported_job_module_gives_a_stream_per_task(write_file, run_script):
    header = "import time, numpy as np\nSEED = time.time_ns() % 2**32\nnp.random.seed(SEED)"
    header += "\ngenerator = np.random.default_rng(SEED)"
    write_file("caller/job.py", format_job(header, "(np.random.rand(), generator.random())"))
    run_script("import job; assert [len(set(draws)) for draws in zip(*run_job(job))] == [3, 3]")


def test_import_in_a_task_does_not_repeat_a_change_to_another_module(write_file, run_script):
    write_file("jobs/registry.py", "NAMES = []")
    write_file("jobs/plugin.py", "from registry import NAMES\nNAMES.append('plugin')")
    expression = "__import__('plugin') and registry.NAMES"
    write_file("jobs/job.py", format_job("import plugin, registry", expression))
    run_script("assert run_job('jobs/job.py') == [['plugin']] * 3")
