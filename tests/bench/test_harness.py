"""The benchmark harness: peer agreement, failure detection, and memory and disk measurement."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from bench import chart, report
from bench.case import Case, Engine
from bench.cases import load_cases
from bench.cases.reference import are_stations_equal
from bench.harness import Options, Result, run_case
from bench.inputs.reference import RECORDS, TEXT
from bench.inputs.shapes import SHAPES
from bench.peers import COMPRESSORS

ROOT = Path(__file__).resolve().parents[2]
MRFAST_ENGINE = Engine("mrfast", is_peer=False)


def run_python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=False
    )


def run_scripts(data_directory, scripts, repeat=0):
    """Run a case whose engines are Python snippets with the output path in `out`."""

    def build_commands(context):
        preamble = "import pathlib, sys, time; out = pathlib.Path(sys.argv[1]); "
        return {
            engine: [sys.executable, "-c", preamble + script, context.output]
            for engine, script in scripts.items()
        }

    return run_case(
        Case("case", "group", [], build_commands), Options(data_directory, 1, 1, repeat, 2, [])
    )


def test_peer_outputs_are_equal(tmp_path):
    results_path = tmp_path / "results.json"
    options = [
        "--engines=duckdb,polars,gnu-sort,pool",
        "--scale=0.001",
        "--repeat=0",
        "--workers=2",
    ]
    process = run_python(
        "-m",
        "bench",
        "reference",
        "variants",
        "sorting",
        *options,
        f"--data={tmp_path}",
        f"--json={results_path}",
    )
    assert process.returncode == 0, process.stdout + process.stderr
    failures = [result["problem"] for result in json.loads(results_path.read_text())["results"]]
    assert failures == [None] * (6 * 3 + 3 + 2)


@pytest.mark.parametrize("group", ["corners", "outputs"])
def test_mrfast_output_equals_that_of_sql_engines(tmp_path, group):
    results_path = tmp_path / "results.json"
    options = "--engines=mrfast,duckdb,polars", "--scale=0.002", "--repeat=0", "--cold"
    process = run_python(
        "-m", "bench", group, *options, f"--data={tmp_path}", f"--json={results_path}"
    )
    assert process.returncode == 0, process.stdout + process.stderr
    mrfast_results = [
        result
        for result in json.loads(results_path.read_text())["results"]
        if result["engine"] == "mrfast"
    ]
    # A peer's codec needs a program, which may be missing.
    assert sum(not result["ratios"] for result in mrfast_results) <= len(COMPRESSORS) * (
        group == "outputs"
    )


def test_outputs_are_equal_for_each_input_format(tmp_path):
    cases = "snappy-many", "sequencefile", "utf-16", "stdin", "from-polars"
    process = run_python("-m", "bench", *cases, "--scale=0.001", "--repeat=0", f"--data={tmp_path}")
    assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout.count("3 outputs agree") == len(cases) - 1  # Polars cannot read Snappy


@pytest.mark.parametrize(("group", "case_count"), [("kernels", 2), ("loops", 10), ("tpch", 2)])
def test_loop_and_column_jobs_equal_their_peers(tmp_path, group, case_count):
    results_path = tmp_path / "results.json"
    options = "--scale=0.0005", "--repeat=0", f"--data={tmp_path}", f"--json={results_path}"
    process = run_python("-m", "bench", group, *options)
    assert process.returncode == 0, process.stdout + process.stderr
    results = json.loads(results_path.read_text())["results"]
    assert len({result["case"] for result in results}) == case_count
    assert [result for result in results if result["problem"]] == []


@pytest.mark.parametrize("repeat", [0, 2])
def test_only_the_warm_engine_keeps_its_code_cache(tmp_path, monkeypatch, repeat):
    user_cache = tmp_path / "user-cache"
    monkeypatch.setenv("MRFAST_CACHE_DIR", str(user_cache))
    log = tmp_path / "log"
    script = (
        "import os; cache = pathlib.Path(os.environ['MRFAST_CACHE_DIR']);"
        f" print('{{}}', cache.exists(), file=open({str(log)!r}, 'a'));"
        " cache.mkdir(exist_ok=True); out.touch()"
    )
    engines = MRFAST_ENGINE, Engine("warm", is_peer=False, has_warm_code_cache=True)
    results = run_scripts(
        tmp_path, {engine: script.format(engine.name) for engine in engines}, repeat
    )
    timed_run_count = max(repeat, 1)
    assert [len(result.runs) for result in results] == [timed_run_count] * 2
    timed_lines = log.read_text().splitlines()[-2 * timed_run_count :]
    assert timed_lines == ["mrfast False", "warm True"] * timed_run_count
    assert not user_cache.exists()


def test_lower_bound_is_neither_compared_nor_the_fastest_peer(tmp_path):
    bound = Engine("bound", is_lower_bound=True)
    scripts = {bound: "out.write_text('a')", MRFAST_ENGINE: "out.write_text('b')"}
    assert [result.failure for result in run_scripts(tmp_path, scripts)] == [None, None]
    case, results = create_case_results(2, 6, 8)
    results.append(Result(bound, [1]))
    ratios = report.compute_ratios(results[0], results)
    assert ratios == {"fastest peer": 3, "duckdb": 3, "polars": 4, "bound": 0.5}
    assert list(report.format_ranking([(case, results)])) == []


def test_case_and_group_names_are_unique():
    names = [case.name for case in load_cases()] + list({case.group for case in load_cases()})
    assert len(names) == len(set(names))


def test_peak_disk_use_includes_deleted_files(tmp_path):
    script = "spill = out.parent / 'tmp' / 'spill'; spill.write_bytes(bytes(2**22)); time.sleep(1)"
    (result,) = run_scripts(tmp_path, {MRFAST_ENGINE: f"{script}; spill.unlink(); out.touch()"})
    assert 2**22 <= result.peak_disk_bytes < 2**23


def create_case_results(*seconds, name="case"):
    engines = [MRFAST_ENGINE, Engine("duckdb"), Engine("polars")]
    results = [Result(engine, [time]) for engine, time in zip(engines, seconds, strict=True)]
    return Case(name, "group", [], dict), results


def test_ranking_lists_lowest_ratio_first():
    case_results = [
        create_case_results(2, 3, 9, name="a"),
        create_case_results(1, 9, 8, name="b"),
        create_case_results(2, 5, 1, name="c"),
    ]
    assert list(report.format_ranking(case_results)) == [
        "under 2x: 0.50x  c (mrfast)",
        "under 2x: 1.50x  a (mrfast)",
    ]


def test_chart_shows_saved_results(tmp_path):
    results = report.to_json(
        [create_case_results(0.5, 1.75, 4, name="a")], Options(tmp_path, 1, 1, 3, 2, [])
    )
    (tmp_path / "saved.json").write_text(json.dumps(results))
    chart.draw_chart(tmp_path / "saved.json", tmp_path / "chart.svg")
    svg = (tmp_path / "chart.svg").read_text()
    assert all(text in svg for text in ("0.50   3.5x the faster peer", ">1.75<", "on 2 cores"))


def test_different_output_is_fatal(tmp_path):
    parts = "out.mkdir(); (out / 'part-0').write_text('a'); (out / 'part-1').write_text('b')"
    scripts = {
        MRFAST_ENGINE: parts,
        Engine("same"): "out.write_text('ab')",
        Engine("other"): "out.write_text('ba')",
    }
    results = run_scripts(tmp_path, scripts, repeat=2)
    assert [(r.failure, r.is_fatal) for r in results] == [
        (None, False),
        (None, False),
        ("output differs from that of mrfast", True),
    ]
    assert len(results[0].runs) == 2
    assert not list(tmp_path.iterdir())


def test_failures_are_reported_and_only_mrfast_failures_are_fatal(tmp_path):
    scripts = {
        MRFAST_ENGINE: "pass",
        Engine("out-of-memory"): "raise MemoryError",
        Engine("absent", module="no_such_module"): "",
    }
    assert [(r.failure, r.is_fatal) for r in run_scripts(tmp_path, scripts)] == [
        ("failed: wrote no output", True),
        ("failed: out of memory", False),
        ("not installed", False),
    ]


def test_memory_counts_children_and_shared_pages_once(tmp_path):
    script = "import os; a = b'a' * 2**26; os.fork(); b = b'b' * 2**26; time.sleep(2); out.touch()"
    (result,) = run_scripts(tmp_path, {MRFAST_ENGINE: script})
    assert 3 * 2**26 <= result.peak_bytes < 4 * 2**26


def test_summary_is_a_geometric_mean():
    lines = list(
        report.format_summary([create_case_results(1, 2, 3), create_case_results(1, 9, 8)])
    )
    assert lines[0] == "group: mrfast is 4.00x fastest peer (geometric mean of 2, lowest 2.00x)"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a 1.0 2.1 3.0", True),
        ("a 1.0 2.2 3.0", False),
        ("a 1.1 2.0 3.0", False),
        ("a 1.0 2.0 3.1", False),
    ],
)
def test_only_the_weather_mean_may_round_differently(line, expected):
    assert are_stations_equal([["a", "1.0", "2.0", "3.0"]], [line.split()]) is expected


@pytest.mark.parametrize(
    ("source", "digest_prefix"), [(TEXT, "33362d7b9141"), (RECORDS, "9ae33c36af58")]
)
def test_generated_inputs_match_recorded_digests(tmp_path, source, digest_prefix):
    data = source.with_size(0.1).ensure_file(tmp_path, 1, 1).read_bytes()
    assert hashlib.sha256(data).hexdigest().startswith(digest_prefix)


@pytest.mark.parametrize("shape", ["sorted", "reversed"])
def test_monotonic_inputs_are_ordered_across_blocks(tmp_path, shape):
    lines = SHAPES[shape].with_size(11).ensure_file(tmp_path, 1, 1).read_bytes().splitlines()
    assert lines == sorted(lines, reverse=shape == "reversed")


def test_pool_runs_steps_hooks_and_counters(tmp_path):
    (tmp_path / "in").write_text("b a\nb é\nc b\n", "utf-8")
    (tmp_path / "job.py").write_text("""
import mrfast

def emit_words(offset, line):
    mrfast.count(mrfast.task().params["name"])
    return [(word, -offset) for word in line.split()]

def emit_marker():
    yield None, "edge"

steps = [
    mrfast.Job(
        mapper=emit_words, reducer=lambda word, offsets: [(word, list(offsets))], sort_values=True
    ),
    mrfast.Job(
        mapper=lambda word, offsets: [((word,), offsets) if word == "a" else (word, offsets)],
        reducer=lambda key, values: [(key, next(values))],
        reducer_init=emit_marker,
        reducer_final=emit_marker,
    ),
]
""")
    process = run_python(
        "-m",
        "bench.peers.pool",
        tmp_path / "job.py",
        tmp_path / "in",
        tmp_path / "out",
        "2",
        "name=lines",
    )
    assert process.stderr == "lines\t3\n"
    output = (tmp_path / "out").read_text("utf-8")
    assert output == 'edge\nb\t[-9, -4, 0]\nc\t[-9]\né\t[-4]\n["a"]\t[0]\nedge\n'
