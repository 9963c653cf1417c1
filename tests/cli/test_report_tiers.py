"""The report's counts by tier, and `--no-jit` in each front end."""

import pytest

import mrfast
from mrfast.compiler.compiled import JIT_VARIABLE
from mrfast.compiler.jit.code_cache import DIRECTORY_VARIABLE
from tests.support import load_function_statistics, make_child_environment, read_parts, run_cli

RECORD_COUNT = 1000
JOB = """
    def mapper(offset, line):
        if line == "500":
            print("a fallback")
        yield int(line) % 100, int(line)

    def reducer(key, values):
        yield key, max(values)
"""
MRJOB_SCRIPT = """
    from mrjob.job import MRJob

    class Lengths(MRJob):
        def mapper(self, _, line):
            yield len(line), 1

    if __name__ == "__main__":
        Lengths.run()
"""


@pytest.fixture(autouse=True)
def compile_eagerly(monkeypatch, tmp_path):
    monkeypatch.setenv(JIT_VARIABLE, "eager")
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path / "cache"))


@pytest.fixture
def input_path(write_file):
    return write_file("in.txt", "".join(f"{number}\n" for number in range(RECORD_COUNT)))


@pytest.fixture
def run_job(write_file, input_path, tmp_path):
    """A function that runs a job into `tmp_path / name` and returns its functions' statistics."""

    def run_job(name, *flags, source=JOB, **keywords):
        job = write_file("job.py", source)
        process = run_cli("run", job, input_path, "-o", tmp_path / name, *flags, **keywords)
        assert process.returncode == 0, process.stderr
        return load_function_statistics(tmp_path / name)

    return run_job


def format_report(output, *flags):
    return " ".join(run_cli("report", output, *flags).stdout.decode().split())


def test_tiers_partition_the_calls(run_job, tmp_path):
    functions = run_job("out")
    mapper, reducer = functions["mapper"], functions["reducer"]
    assert mapper["calls"] == {"native": RECORD_COUNT - 1, "replayed": 1}
    assert mapper["tiers"]["cpython"] == 1
    assert mapper["tiers"]["machine_code"] > RECORD_COUNT / 2
    assert reducer["tiers"]["machine_code"] > 0
    for function in (mapper, reducer):
        assert function["tiers"]["vm"] > 0
        assert sum(function["tiers"].values()) == sum(function["calls"].values())
        assert function["jit_failure"] is None

    fractions = " ".join(f"{count / RECORD_COUNT:.0%}" for count in mapper["tiers"].values())
    assert (
        "Tiers Function Machine code VM CPython Compilations Code cache hits"
        f" mapper {fractions} {mapper['compilations']} 0"
    ) in format_report(tmp_path / "out")
    assert "<th>Machine code</th>" in format_report(tmp_path / "out", "--html")


def test_second_job_counts_a_cache_hit_and_no_compilation(run_job):
    source = "def mapper(offset, line):\n    yield len(line), 1\n"
    cold, warm = (run_job(name, source=source)["mapper"] for name in ("cold", "warm"))
    assert (cold["compilations"], cold["code_cache_hits"]) == (1, 0)
    assert (warm["compilations"], warm["code_cache_hits"]) == (0, 1)
    assert warm["tiers"]["machine_code"] > 0


def test_report_says_that_llvmlite_is_missing(run_job, write_file, tmp_path):
    module = write_file("modules/llvmlite.py", "raise ImportError('not installed')")
    environment = make_child_environment()
    environment["PYTHONPATH"] += f":{module.parent}"
    mapper = run_job("out", env=environment)["mapper"]
    assert mapper["tiers"] == {"machine_code": 0, "vm": RECORD_COUNT - 1, "cpython": 1}
    assert mapper["compilations"] == 0
    assert "llvmlite" in mapper["jit_failure"]
    for flags in ((), ("--html",)):
        assert "The mapper stayed in the VM" in format_report(tmp_path / "out", *flags)


def test_no_jit_flag_keeps_the_calls_in_the_vm(run_job, tmp_path):
    mapper = run_job("vm", "--no-jit")["mapper"]
    assert mapper["tiers"] == {"machine_code": 0, "vm": RECORD_COUNT - 1, "cpython": 1}
    assert (mapper["compilations"], mapper["jit_failure"]) == (0, None)
    assert not (tmp_path / "cache").exists()
    mapper = run_job("cpython", "--no-compile")["mapper"]
    assert mapper["tiers"] == {"machine_code": 0, "vm": 0, "cpython": RECORD_COUNT}
    assert read_parts(tmp_path / "vm") == read_parts(tmp_path / "cpython")


def map_length(offset, line):
    yield len(line), 1


@pytest.mark.parametrize("no_jit", [False, True])
def test_no_jit_keyword_disables_machine_code(input_path, tmp_path, no_jit):
    mrfast.run(mrfast.Job(mapper=map_length), input_path, output=tmp_path / "out", no_jit=no_jit)
    assert (
        load_function_statistics(tmp_path / "out")["mapper"]["tiers"]["machine_code"] == 0
    ) == no_jit


@pytest.mark.parametrize("flags", [(), ("--no-jit",)])
def test_no_jit_flag_disables_machine_code_of_an_mrjob_script(
    write_file, input_path, tmp_path, flags
):
    script = write_file("lengths.py", MRJOB_SCRIPT)
    process = run_cli("run", script, input_path, "-o", tmp_path / "out", *flags)
    assert process.returncode == 0, process.stderr
    tiers = load_function_statistics(tmp_path / "out")["mapper"]["tiers"]
    assert (tiers["machine_code"] == 0) == bool(flags)
