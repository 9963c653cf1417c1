"""The semantics of each attribute of a job."""

import heapq
import os
from collections import namedtuple

import pytest

import mrfast
from mrfast import Job, JobError, UsageError
from tests.support import read_parts

TEXT = b"b a\nc a\n\na b\n"
COUNTS = [("a", 3), ("b", 2), ("c", 1)]


def emit_words(offset, line):
    for word in line.split():
        yield word, 1


def sum_counts(word, counts):
    yield word, sum(counts)


@pytest.fixture
def text_path(write_file):
    return write_file("in.txt", TEXT)


@pytest.fixture
def distinct_words_path(write_file):
    """Enough distinct words for several reduce tasks."""
    return write_file("many.txt", "".join(f"{n:040}\n" for n in range(20_000)))


def test_keywords_subclass_and_job_file_are_equivalent(text_path, write_file):
    class Count(Job):
        def mapper(self, offset, line):
            return emit_words(offset, line)

        reducer = staticmethod(sum_counts)

    write_file("helper_of_count.py", "def split(line): return line.split()")
    file = write_file(
        "count.py",
        """
        from helper_of_count import split
        def mapper(_, line): return [[word, 1] for word in split(line)]
        def reducer(word, counts): yield word, sum(counts)
        """,
    )
    for job in (Job(mapper=emit_words, reducer=sum_counts), Count, Count(), file):
        assert list(mrfast.run(job, text_path)) == COUNTS


def test_default_mapper_is_identity_and_map_only_job_keeps_input_order(text_path):
    expected = [(0, "b a"), (4, "c a"), (8, ""), (9, "a b")]
    assert list(mrfast.run(Job(), text_path, split_size=3)) == expected
    pairs = list(mrfast.run(Job(mapper=emit_words), text_path, split_size=3))
    assert [word for word, _ in pairs] == list("bacaab")


def test_reducers_without_a_reducer_sort_the_pairs(text_path):
    assert [word for word, _ in mrfast.run(Job(mapper=emit_words, reducers=1), text_path)] == list(
        "aaabbc"
    )


def test_hooks_run_once_per_task_on_fresh_state(text_path):
    class JobWithHooks(Job):
        def __init__(self):
            self.seen = []

        def mapper_init(self):
            yield "inits", len(self.seen)

        def mapper(self, offset, line):
            self.seen.append(line)

        def mapper_final(self):
            yield "lines", len(self.seen)

        def reducer_init(self):
            yield "first", len(self.seen)

        def reducer(self, key, values):
            self.seen.append(key)
            yield key, list(values)

        def reducer_final(self):
            yield "last", self.seen

    job = JobWithHooks()
    assert list(mrfast.run(job, text_path, split_size=8, workers=1)) == [
        ("first", 0),
        ("inits", [0, 0]),
        ("lines", [2, 2]),
        ("last", ["inits", "lines"]),
    ]
    assert job.seen == []


def test_reducer_final_runs_once_for_all_keys(distinct_words_path):
    class Top(Job):
        top_words = ()

        def reducer(self, word, counts):
            self.top_words = heapq.nlargest(10, [*self.top_words, word])

        def reducer_final(self):
            return [(int(word), None) for word in self.top_words]

    pairs = mrfast.run(Top(mapper=emit_words), distinct_words_path, workers=2)
    assert [number for number, _ in pairs] == list(range(19_999, 19_989, -1))


def test_stateful_reducer_receives_every_key(distinct_words_path):
    rank = [0]

    def rank_word(word, counts):
        rank[0] += 1
        yield rank[0], None

    stateless = mrfast.run(
        Job(mapper=emit_words, reducer=sum_counts), distinct_words_path, workers=2
    )
    assert stateless.counters["TOTAL_LAUNCHED_REDUCES"] > 1
    pairs = mrfast.run(Job(mapper=emit_words, reducer=rank_word), distinct_words_path, workers=2)
    assert [number for number, _ in pairs] == list(range(1, 20_001))


def test_reducer_count_determines_parts_for_any_split_size(text_path, tmp_path):
    job = Job(mapper=emit_words, reducer=sum_counts)
    layouts = []
    for name, size in (("one", None), ("other", 2)):
        mrfast.run(job, text_path, output=tmp_path / name, reducers=5, split_size=size)
        layouts.append([part.read_bytes() for part in sorted((tmp_path / name).glob("part-*"))])
    assert layouts[0] == layouts[1]
    assert len(layouts[0]) == 5
    assert sorted(read_parts(tmp_path / "one").splitlines()) == [b"a\t3", b"b\t2", b"c\t1"]


def test_partitioner_selects_reduce_task(text_path):
    def emit_partition(word, counts):
        yield word, mrfast.task().partition

    job = Job(
        mapper=emit_words,
        reducer=emit_partition,
        reducers=3,
        partitioner=lambda k, n: "cba".index(k) % n,
    )
    assert list(mrfast.run(job, text_path)) == [("c", 0), ("b", 1), ("a", 2)]


@pytest.mark.parametrize("partition", [2, -1, "0", None, 0.0])
def test_invalid_partition_fails_job(text_path, partition):
    job = Job(
        mapper=emit_words, reducer=sum_counts, reducers=2, partitioner=lambda key, n: partition
    )
    with pytest.raises(JobError, match=r"partitioner failed on key 'b'.*from 0 to 1"):
        mrfast.run(job, text_path)


def test_pairs_keep_their_types_between_steps(distinct_words_path):
    WordCount = namedtuple("WordCount", "word count")

    def key_by_parity(word, count):
        yield (int(word) % 2, b"k"), WordCount(word, count)

    def sum_record_counts(key, records):
        yield key, sum(item.count for item in records)

    steps = [
        Job(mapper=emit_words, reducer=sum_counts, reducers=1),
        Job(),
        Job(mapper=key_by_parity),
    ]
    job = Job(steps=[Job(steps=steps), Job(reducer=sum_record_counts)])
    result = mrfast.run(job, distinct_words_path, workers=2, split_size="300K")
    assert list(result) == [((0, b"k"), 10_000), ((1, b"k"), 10_000)]
    assert result.counters["TOTAL_LAUNCHED_MAPS"] > 8


def test_task_exposes_counters_params_and_input_file(write_file):
    def mapper(offset, line):
        mrfast.count("letters", len(line))
        task = mrfast.task()
        yield os.path.basename(task.input_file), task.params["scale"] * task.attempt

    paths = [write_file("x", b"ab\nc\n"), write_file("y", b"def\n")]
    result = mrfast.run(Job(mapper=mapper, reducer=sum_counts), paths, params={"scale": 10})
    assert list(result) == [("x", 20), ("y", 10)]
    expected = {
        "letters": 6,
        "TOTAL_LAUNCHED_MAPS": 1,
        "MAP_INPUT_RECORDS": 3,
        "MAP_OUTPUT_RECORDS": 3,
        "REDUCE_INPUT_RECORDS": 3,
        "REDUCE_INPUT_GROUPS": 2,
        "REDUCE_OUTPUT_RECORDS": 2,
    }
    assert {name: result.counters[name] for name in expected} == expected


def test_reading_values_after_reducer_call_fails_job(text_path):
    retained = []

    def reducer(word, counts):
        retained.append(counts)
        yield word, list(retained[0])

    with pytest.raises(JobError, match="values were read after"):
        mrfast.run(Job(mapper=emit_words, reducer=reducer), text_path)


@pytest.mark.parametrize(
    ("create_job", "message"),
    [
        (lambda: Job(maper=emit_words), "no 'maper'"),
        (lambda: Job(mapper=3), "mapper must be a function"),
        (lambda: Job(reducers=0), "reducers must be"),
        (lambda: Job(steps=[]), "steps must be"),
        (lambda: Job(input_format="xls"), "unknown input format 'xls'"),
        (lambda: emit_words, "is not a job"),
    ],
)
def test_invalid_job_raises_usage_error(text_path, create_job, message):
    with pytest.raises(UsageError, match=message):
        mrfast.run(create_job(), text_path)


@pytest.mark.parametrize(
    "source_suffix",
    [
        "class Derived(Base):\n    mark = 'yes'",
        "other = Base()\njob = Base()\njob.mark = 'yes'",
        "class Part(Base):\n    mark = 'yes'\nclass Pipeline(Job):\n    steps = [Part]",
    ],
)
def test_loader_selects_job_among_several_candidates(write_file, source_suffix):
    base = "from mrfast import Job\nclass Base(Job):\n    mark = 'no'\n"
    base += "    def mapper(self, key, value): yield self.mark, 1\n"
    assert list(mrfast.run(write_file("job.py", base + source_suffix), write_file("in", b"x"))) == [
        ("yes", 1)
    ]
