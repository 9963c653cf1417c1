"""Times the conversion of ten million result pairs to Arrow and to text: `pytest bench/stages`."""

import shutil

import pytest

import mrfast

LINE_COUNT = 10_000
PAIRS_PER_LINE = 1000


def emit_integers(_, line):
    for number in range(PAIRS_PER_LINE):
        yield line, number


def emit_floats(_, line):
    for number in range(PAIRS_PER_LINE):
        yield line, number / 7


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    path = tmp_path_factory.mktemp("results") / "words"
    path.write_text("".join(f"word-{number:09}\n" for number in range(LINE_COUNT)))
    return path


@pytest.fixture(scope="module", params=[emit_integers, emit_floats])
def job(request):
    return mrfast.Job(mapper=request.param)


@pytest.fixture(scope="module")
def result(job, words):
    with mrfast.run(job, words) as result:
        yield result


def time_arrow_conversion(benchmark, make_result):
    live_objects = []  # cleared between rounds, untimed, like the text output

    def convert_to_arrow():
        live_objects.append(make_result())
        live_objects.append(live_objects[0].to_arrow())
        return live_objects[1].num_rows

    row_count = benchmark.pedantic(
        convert_to_arrow, setup=live_objects.clear, rounds=5, warmup_rounds=1
    )
    assert row_count == LINE_COUNT * PAIRS_PER_LINE


def time_text_output(benchmark, job, source, directory):
    result = benchmark.pedantic(
        lambda: mrfast.run(job, source, output=directory),
        setup=lambda: shutil.rmtree(directory, ignore_errors=True),
        rounds=5,
        warmup_rounds=1,
    )
    assert result.counters["MAP_OUTPUT_RECORDS"] == LINE_COUNT * PAIRS_PER_LINE


def test_result_to_arrow(benchmark, result):
    time_arrow_conversion(benchmark, lambda: result)


def test_result_to_text(benchmark, result, tmp_path):
    time_text_output(benchmark, mrfast.Job(), result, tmp_path / "out")


def test_job_to_arrow(benchmark, job, words):
    time_arrow_conversion(benchmark, lambda: mrfast.run(job, words))


def test_job_to_text(benchmark, job, words, tmp_path):
    time_text_output(benchmark, job, words, tmp_path / "out")
