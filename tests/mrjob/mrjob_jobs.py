"""Scripts for both mrjob and mrfast. The environment variable JOB names the class to run.

No job's output depends on the input splits, which differ between the two engines.
"""

import csv
import datetime
import io
import json
import os
from collections import Counter, namedtuple
from typing import ClassVar

from mrjob import protocol
from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.step import MRStep

Point = namedtuple("Point", "x y")


class Lines(MRJob):
    def mapper(self, key, line):
        yield key, line


class JsonTypes(MRJob):
    def mapper(self, _, line):
        for word in line.split():
            yield (word, len(word)), (1, {2: (3.0,), None: word, True: 0, 1.5: float("inf")})
            yield {"b": word, "a": None}, Counter(word)
            yield 10**20 + len(word), Point(-(2**70), "\ud83d\ude00 \ud800")
            yield word + '\t"\\\x7f\n', 1e22
            yield len(word) / 7 + 0.01, True

    def reducer(self, key, values):
        yield ascii(key), sorted(map(ascii, values))


class Steps(MRJob):
    def steps(self):
        return [
            MRStep(mapper=self.split_words),
            MRStep(mapper=self.format_value, reducer=self.collect_values),
            MRStep(reducer=self.collect_values),
            MRStep(mapper_final=self.emit_nothing, reducer_init=self.emit_nothing),
        ]

    def split_words(self, _, line):
        return [(word[0], (word, {1: 2})) for word in line.split()]

    def format_value(self, key, value):
        yield (key,), ascii(value)

    def collect_values(self, key, values):
        yield len(str(key)), (sorted(map(ascii, values)),)

    def emit_nothing(self):
        return None


class SortedValues(MRJob):
    SORT_VALUES = True

    def mapper(self, _, line):
        for word in line.split():
            yield "numbers", len(word) * 3
            yield "mixed", (word, -len(word)) if len(word) % 2 else word

    def combiner(self, key, values):
        values = list(values)
        assert values == sorted(values, key=json.dumps)
        return [(key, value) for value in values]

    def reducer(self, key, values):
        yield key, list(values)


class CombinedOnce(MRJob):
    """The output is wrong if the combiner is skipped or is applied to its own output."""

    def mapper(self, _, line):
        for word in line.split():
            yield word, (word,)

    def combiner_init(self):
        self.seen = 0

    def combiner(self, word, values):
        count = sum(value == [word] for value in values)
        self.seen += count
        yield len(word), {"count": count}

    def combiner_final(self):
        yield "all", {"count": self.seen}

    def reducer(self, key, values):
        yield key, sum(value["count"] for value in values)


class OnlyCombiner(MRJob):
    def mapper(self, _, line):
        yield line, (1,)

    def combiner(self, line, values):
        for value in values:
            yield line, repr(value)


class InternalProtocol(MRJob):
    def internal_protocol(self):
        return getattr(protocol, self.options.protocol)()

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--protocol")
        self.add_passthru_arg("--sorted", action="store_true")

    def sort_values(self):
        return self.options.sorted

    def steps(self):
        return [
            MRStep(mapper=self.mapper, combiner=self.reduce_identity, reducer=self.reduce_identity),
            MRStep(reducer=self.reducer),
        ]

    def mapper(self, _, line):
        for word in line.split():
            if self.options.protocol == "RawProtocol":
                yield from [(word, "a\tb"), (f"{word}\tc", "d\r"), (None, f"{word}?")]
                yield f"{word}!", None
            elif self.options.protocol == "BytesProtocol":
                yield from [(word.encode(), b"\xff"), (b"\xff" + word.encode(), None)]
            else:
                yield (word[:1].encode(), 1.5), {1: (word,), 2: {len(word)}}
                yield word, (None, 10**30)
                if self.options.protocol == "PickleProtocol":
                    yield datetime.date(2020, 1, len(word) % 9 + 1), range(3)

    def reduce_identity(self, key, values):
        return ((key, value) for value in values)

    def reducer(self, key, values):
        yield (
            ascii(key),
            list(map(ascii, values)) if self.options.sorted else sorted(map(ascii, values)),
        )


class InputOutputProtocols(MRJob):
    """Uses the input and output protocols that --read and --write name."""

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--read")
        self.add_passthru_arg("--write")

    def input_protocol(self):
        return getattr(protocol, self.options.read)()

    def output_protocol(self):
        return getattr(protocol, self.options.write)()

    def mapper_init(self):
        pass


class CommaProtocol:
    def read(self, line):
        key, *other_fields = next(csv.reader([line.decode("latin-1")])) or [""]
        return key, other_fields

    def write(self, key, value):
        text = io.StringIO()
        csv.writer(text, lineterminator="").writerow([key, *value])
        return text.getvalue().encode("latin-1")


class CustomProtocols(MRJob):
    INPUT_PROTOCOL = INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = CommaProtocol

    def mapper(self, first, other_fields):
        for word in first.split():
            yield word, [len(other_fields)]

    def reducer(self, word, rows):
        for row in rows:
            yield word, [repr(row), "a,b"]


class Settings(MRJob):
    JOBCONF: ClassVar = {"a.b": "class", "c.d": "class", "e.f": "class", "mapred.job.name": True}
    FILES: ClassVar = ["mrjob_jobs.py#renamed.txt"]

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--times", type=int, default=1)
        self.add_passthru_arg("-m", "--memory", action="append")
        self.add_file_arg("--table")

    def steps(self):
        return [MRStep(mapper=self.mapper, reducer=self.reducer, jobconf={"e.f": "step"})]

    def mapper(self, _, line):
        self.increment_counter("a,group", 7, len(line))
        self.set_status("mapping")
        names = "a.b", "c.d", "e.f", "mapreduce.job.name", "map.input.file", "mapreduce.task.ismap"
        yield "properties", [jobconf_from_env(name, "none") for name in (*names, "x.y")]
        yield "options", [self.options.times, self.options.memory, self.options.table]
        yield "others", [os.environ["COLOUR"], self.is_task()]
        for path in (
            self.options.table,
            "renamed.txt",
            "directory/inner.txt",
            "packed.tar.gz/inner.txt",
        ):
            with open(path) as file:
                yield path, file.readline()

    def reducer(self, key, values):
        self.increment_counter("keys", "seen")
        yield key, sorted({json.dumps(value) for value in values})


class Raw(MRJob):
    def mapper_init(self):
        self.files = 0

    def mapper_raw(self, path, uri):
        self.files += 1
        with open(path, "rb") as file:
            yield uri, len(file.read())

    def mapper_final(self):
        yield "files", self.files


class Commands(MRJob):
    def steps(self):
        return [
            MRStep(
                mapper_cmd="tr -s ' ' '\\n'", combiner_cmd=["sort", "-r"], reducer_cmd="uniq -c"
            ),
            MRStep(mapper_pre_filter="grep -a e | cat", mapper=self.mapper),
            MRStep(
                combiner_pre_filter="grep -v 4",
                combiner=self.reducer,
                reducer_pre_filter="sed s/e/E/",
                reducer=self.reducer,
            ),
            MRStep(mapper_cmd="tr '\"' _"),
        ]

    def mapper(self, _, line):
        count, word = line.split(None, 1)
        yield word, int(count)

    def reducer(self, key, values):
        yield key, sum(values)


if __name__ == "__main__":
    globals()[os.environ["JOB"]].run()
