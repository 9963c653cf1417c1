"""Writes one small output directory for each output format, with the installed mrfast.

Run it once for each stored format version: `python tests/stored/write_fixtures.py DIRECTORY`.
`expected.json` records what that release reads back, so that later releases can be compared with
it. Existing fixtures are never rewritten.
"""

import json
import os
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import mrfast
from mrfast import formats

LINES = "pear 3\napple 1\nŁódź 4\npear 2\n"
BAD_LINES = "pear 3\nno-count\napple x\npear 2\n"
STREAM_CODECS = "gzip", "bzip2", "xz", "zstd", "lz4", "deflate", "snappy"
TABLE_FORMATS = "jsonl", "csv", "spreadsheet", "parquet", "arrow"


def parse_line(offset, line):
    word, count = line.split()
    yield word, int(count)


def sum_counts(word, counts):
    mrfast.count("words")
    yield word, sum(counts)


def build_typed_record(word, counts):
    total = sum(counts)
    record = {
        "nothing": None,
        "flag": total > 1,
        "integer": total,
        "ratio": total / 2,
        "text": f'={word}, "quoted"\nsecond line',
        "binary": word.encode(),
        "day": date(2020, 1, total),
        "naive": datetime(2020, 1, 2, 3, 4, total),
        "aware": datetime(2020, 1, 2, 3, 4, total, tzinfo=UTC),
        "duration": timedelta(seconds=total),
        "price": Decimal(total) / 4,
        "pair": (word, total),
        "numbers": list(range(total)),
        "nested": {"word": word},
        "mapping": {total: word},
        "mixed": word if total > 1 else total,
        "optional": total if total > 1 else None,
    }
    yield (word, total), record


def route_line(offset, line):
    word, count = line.split()
    yield word, int(count)
    yield mrfast.to("lines", offset, line)
    yield mrfast.to("rows", None, {"word": word, "count": int(count)})


def list_cases():
    """Yield the name, the job, the input file and the run options of each fixture."""
    counts = mrfast.Job(mapper=parse_line, reducer=sum_counts)
    for name in ("text", *TABLE_FORMATS, "sequencefile"):
        yield name, counts, "lines.txt", {"output_format": name, "reducers": 2}
    for codec in STREAM_CODECS:
        yield f"text-{codec}", counts, "lines.txt", {"compress": codec}
    for name in (*TABLE_FORMATS, "sequencefile"):
        yield f"{name}-zstd", counts, "lines.txt", {"output_format": name, "compress": "zstd"}

    typed = mrfast.Job(mapper=parse_line, reducer=build_typed_record)
    empty = mrfast.Job(mapper=lambda offset, line: None)
    for name in TABLE_FORMATS:
        yield f"{name}-types", typed, "lines.txt", {"output_format": name}
        yield f"{name}-empty", empty, "lines.txt", {"output_format": name}
    csv = formats.CsvOutput(columns=["word", "total"], separator=";", header=False)
    yield "csv-options", counts, "lines.txt", {"output_format": csv}

    named_outputs = {"lines": "text", "rows": "parquet", "unused": "csv"}
    routed = mrfast.Job(mapper=route_line, reducer=sum_counts, named_outputs=named_outputs)
    yield "named-outputs", routed, "lines.txt", {}
    yield "bad-records", counts, "bad-lines.txt", {"max_bad_records": 5}
    yield "named-outputs-bad-records", routed, "bad-lines.txt", {"max_bad_records": 5}
    yield "two-steps", mrfast.Job(steps=[counts, mrfast.Job(reducer=sum_counts)]), "lines.txt", {}


def describe_output(directory):
    """Return what `mrfast.read` reads from `directory`, as JSON, with the `repr` of each pair."""
    result = mrfast.read(directory)
    # A SequenceFile is readable only as the input of a job.
    if Path(directory).name.startswith("sequencefile"):
        pairs = mrfast.run(mrfast.Job(), directory, input_format="sequencefile")
    else:
        pairs = result
    return {
        "pairs": [repr(pair) for pair in pairs],
        "named": {name: list(map(repr, named)) for name, named in result.outputs.items()},
        "counters": dict(result.counters),
        "bad_records": list(result.bad_records()),
    }


def write_fixtures(directory):
    directory.mkdir()
    os.chdir(directory)  # reports store the paths as given
    Path("lines.txt").write_text(LINES, encoding="utf-8")
    Path("bad-lines.txt").write_text(BAD_LINES, encoding="utf-8")
    expected = {}
    for name, job, input_file, options in list_cases():
        mrfast.run(job, input_file, output=name, **options)
        expected[name] = describe_output(name)
    text = json.dumps(expected, ensure_ascii=False, indent=1)
    Path("expected.json").write_text(f"{text}\n", encoding="utf-8")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
