"""`mrfast explain --ir`."""

import re

import pytest

from tests.support import ROOT, make_child_environment, run_cli

JOB = """
    def mapper(offset, line):
        count = 0
        for word in line.split():
            try:
                count += len(word) * 2
                yield word, float(word)
            except ValueError:
                pass

    def reducer(key, values):
        print(key)
        yield key, 1
"""


def explain_job(job, *flags, **keywords):
    process = run_cli("explain", *flags, job, **keywords)
    assert process.returncode == 0, process.stderr
    return process.stdout.decode()


def test_ir_has_the_static_types_of_the_fast_path(write_file):
    fast_path, slow_paths = explain_job(write_file("job.py", JOB), "--ir").split("slow paths:")
    assert re.search(r"r\d+: list = \.split\(value, missing, missing\) slow \d+\n", fast_path)
    assert re.search(r"r\d+: int = len\(r\d+\) slow \d+ except \d+\n", fast_path)
    assert re.search(r"r\d+: int = operator\.mul\(r\d+, 2\)", fast_path)
    assert re.search(r"r\d+: int = operator\.iadd\(", fast_path)
    assert re.search(r"r\d+: float = float\(", fast_path)
    # The type of a list's item is not known statically.
    assert re.search(r"  r\d+, [^=]*= vm\.next\(.*\) -> \d+ if true\n", fast_path)
    assert re.search(r"  r\d+ = vm\.call\(len, None, r\d+\)", slow_paths)


def test_variable_has_the_union_of_the_assigned_types(write_file):
    source = """
        def mapper(offset, line):
            total = 0
            for _ in line:
                total = total + 0.5 if offset else None
            yield line, total
    """
    output = explain_job(write_file("job.py", source), "--ir")
    assert re.search(r"  r\d+ = vm\.move\(0\)", output)
    source = source.replace("total + 0.5 if offset else None", "0.5")
    assert re.search(
        r"r\d+: int\|float = vm\.move\(0\)", explain_job(write_file("b.py", source), "--ir")
    )


def test_ir_is_added_only_for_compiled_functions(write_file):
    job = write_file("job.py", JOB)
    lines = explain_job(job, "--ir").splitlines()
    other_lines = [line for line in lines if not re.match(r"  (block|slow paths| *\d+  )", line)]
    assert other_lines == explain_job(job).splitlines()
    assert "  block 0:" not in lines[lines.index("reducer: CPython") :]


@pytest.mark.parametrize("name", ["edit_distance", "tpch_q1", "visits"])
def test_each_branch_target_is_a_block(name):
    output = explain_job(ROOT / "bench" / "workloads" / f"{name}.py", "--ir")
    functions = output.split("  block 0:\n")[1:]
    assert len(functions) >= 2
    for text in functions:
        indexes = re.findall(r"(?m)^ +(\d+)  ", text)
        assert indexes == [str(index) for index in range(len(indexes))]
        assert set(re.findall(r" (?:->|slow|except) (\d+)", text)) <= set(indexes)
        fast_path = text.partition("slow paths:")[0]
        blocks = {"0", *re.findall(r"block (\d+):", fast_path)}
        assert set(re.findall(r" (?:->|except) (\d+)", fast_path)) <= blocks


def test_ir_needs_no_llvmlite(write_file):
    environment = make_child_environment(PYTHONPROFILEIMPORTTIME="1")
    process = run_cli("explain", "--ir", write_file("job.py", JOB), env=environment)
    assert b"block 0:" in process.stdout
    assert "mrfast.compiler.jit.printer" in process.stderr
    assert "llvmlite" not in process.stderr
