"""Each command line must produce the same part files under Hadoop and under mrfast."""

import bz2
import gzip
import random
import shlex
import shutil
import zlib

import pytest

from mrfast.formats.compression.hadoop_codecs import HADOOP_CODECS_BY_NAME
from tests.frontends.streaming_cases import GLOB_FILES, GLOBS, INVALID_GLOBS, SUBSTITUTIONS
from tests.support import make_child_environment, run_cli

LIB = "org.apache.hadoop.mapred.lib"
BY_FIELDS = f"-partitioner {LIB}.KeyFieldBasedPartitioner"
COMPARATOR = f"-D mapreduce.job.output.key.comparator.class={LIB}.KeyFieldBasedComparator"
ORDER = f"{COMPARATOR} -D mapreduce.partition.keycomparator.options"
COMPRESS = "-D mapreduce.output.fileoutputformat.compress"
CODEC = f"{COMPRESS}=true {COMPRESS}.codec=org.apache.hadoop.io.compress"
COUNT = "-input words.txt -mapper 'awk -f words.awk' -reducer 'awk -f sum.awk'"
LINE_AS_KEY = "-D stream.num.map.output.key.fields=9"
CAT = "-mapper cat -reducer cat"

# Hadoop does not specify the order of a key's values, so no reducer here depends on that order.
CASES = {
    "word count": COUNT,
    "hash partitions": f"{COUNT} -numReduceTasks 7",
    "old names": f"-D mapred.reduce.tasks=3 -D mapred.job.name=old -D io.sort.mb=9 {COUNT}",
    "jobconf": f"{COUNT} -jobconf mapred.reduce.tasks=2",
    "combiner": f"{COUNT} -combiner 'awk -f sum.awk' -numReduceTasks 3",
    "wc": "-input words.txt -mapper /bin/cat -reducer /usr/bin/wc -numReduceTasks 2",
    "more reducers than keys": "-input short.txt -mapper cat -reducer 'wc -l' -numReduceTasks 9",
    "no reducer": "-input words.txt -mapper 'tr a-z A-Z' -reducer NONE",
    "no reduce tasks": "-input short.txt -input words.txt -mapper 'wc -l' -numReduceTasks 0",
    "identity reducer": "-input words.txt -mapper 'awk -f words.awk' -numReduceTasks 2",
    "identity mapper": "-input ends.txt -numReduceTasks 3",
    "identity classes": (
        f"-input ends.txt -mapper {LIB}.IdentityMapper -reducer {LIB}.IdentityReducer"
    ),
    "line ends and a BOM": "-input ends.txt -mapper 'od -c' -reducer NONE",
    "line ends of the output": "-input short.txt -mapper 'cat ends.txt' -reducer NONE",
    "bytes that are not text": f"{LINE_AS_KEY} -input bytes.txt {CAT} -numReduceTasks 4",
    "empty file": "-input empty.txt -mapper 'echo nothing' -reducer cat",
    "lists and patterns": f"-input 'dir,{{short,ends}}.txt' -input 'wor*.t?t' {CAT}",
    "compressed input": f"-input words.txt.gz -input words.txt.bz2 -input z.* {CAT}",
    "splits": "-D fs.local.block.size=9001 -input words.txt -mapper 'wc -lc' -reducer NONE",
    "splits at line starts": (
        "-D fs.local.block.size=1000 -input even.txt -mapper 'sed -n -e 1p -e $p' -reducer NONE"
    ),
    "key fields": (
        "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=4"
        f" -input dotted.txt {CAT} -numReduceTasks 3"
    ),
    "long separators": (
        "-D stream.map.output.field.separator=.1 -D stream.reduce.input.field.separator=<>"
        " -D stream.reduce.output.field.separator=. -D stream.num.reduce.output.key.fields=2"
        " -D mapreduce.output.textoutputformat.separator=;; -input dotted.txt -mapper cat"
        " -reducer sort"
    ),
    "partition by fields": (
        "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=4"
        " -D map.output.key.field.separator=. -D mapreduce.partition.keypartitioner.options=-k1,2"
        f" -input dotted.txt {CAT} {BY_FIELDS} -numReduceTasks 12"
    ),
    "partition by characters": (
        f"{LINE_AS_KEY} -D 'mapred.text.key.partitioner.options=-k2.2,2.3 -k 4 -k7,7'"
        f" -input table.txt {CAT} {BY_FIELDS} -numReduceTasks 5"
    ),
    "partition by a count of fields": (
        f"{LINE_AS_KEY} -D num.key.fields.for.partition=1"
        f" -input table.txt -input bytes.txt {CAT} {BY_FIELDS} -numReduceTasks 5"
    ),
    "partition with no options": f"{COUNT} {BY_FIELDS} -numReduceTasks 5",
    "secondary sort": (
        f"{LINE_AS_KEY} {ORDER}='-k1,1 -k3,3nr -k4,4n'"
        f" -D mapreduce.partition.keypartitioner.options=-k1,1 -input table.txt {CAT} {BY_FIELDS}"
        " -numReduceTasks 3"
    ),
    "global flags": f"{LINE_AS_KEY} {ORDER}='-nr -k3,3 -k4,4' -input table.txt {CAT}",
    "reverse": f"{ORDER}=-r {COUNT}",
    "missing fields": f"{LINE_AS_KEY} {ORDER}='-k2,2n' -input ragged.txt {CAT}",
    "aggregate": "-input table.txt -mapper 'awk -f stats.awk' -reducer aggregate -numReduceTasks 2",
    "key and value input": (
        "-D key.value.separator.in.input.line=. -D stream.map.input.field.separator=:"
        " -input dotted.txt -inputformat org.apache.hadoop.mapred.KeyValueTextInputFormat"
        " -mapper cat -reducer NONE"
    ),
    "offsets": "-D stream.map.input.ignoreKey=false -input ends.txt -mapper cat -reducer NONE",
    "lines per task": (
        "-D mapreduce.input.lineinputformat.linespermap=150 -input dotted.txt"
        f" -inputformat {LIB}.NLineInputFormat -mapper 'sed -n 1p' -reducer cat"
    ),
    "record delimiter": (
        "-D textinputformat.record.delimiter=.1 -input dotted.txt -mapper 'od -c' -reducer NONE"
    ),
    "shipped files": (
        "-files shipped/stop.txt#stop,shipped/filter.sh"
        " -archives shipped/tools.zip#tools,shipped/tools.tar.gz"
        " -input words.txt -mapper filter.sh -reducer 'uniq -c'"
    ),
    "environment": (
        "-D my.own-name=7 -input short.txt -mapper 'sh environment.sh' -cmdenv COLOUR=red=blue"
        " -reducer 'sh environment.sh'"
    ),
    "quotes": """-input words.txt -mapper "awk -F'e' '{print NF}'" -reducer 'uniq -c'""",
    "nonzero exit status is ignored": (
        "-D stream.non.zero.exit.is.failure=false -input short.txt -mapper 'grep absent'"
    ),
    "references in options": (
        "-D n=3 -D 'mapred.reduce.tasks=${n}' -D name=dotted -D dot=."
        " -D 'stream.map.output.field.separator=${dot}' -input '${name}.txt'"
        " -mapper cat -reducer sort"
    ),
    "gzip": f"{CODEC}.GzipCodec {COUNT}",
    "bzip2": f"{CODEC}.BZip2Codec {COUNT}",
    "snappy": f"{CODEC}.SnappyCodec {COUNT}",
    "deflate": f"-D mapred.output.compress=true {COUNT}",
}
DECOMPRESS = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".deflate": zlib.decompress,
    ".snappy": HADOOP_CODECS_BY_NAME["snappy"].decompress,
}
PROGRAMS = {
    "words.awk": '{ for (i = 1; i <= NF; i++) print $i "\\t1" }',
    "sum.awk": """BEGIN { FS = "\\t" }
        NR > 1 && $1 "" != key { print key "\\t" n; n = 0 }
        { key = $1 ""; n += $2 }
        END { if (NR) print key "\\t" n }""",
    "stats.awk": """{ print "LongValueSum:" $1 "\\t" $4; print "longvaluemax:" $1 "\\t" $4
        print "LongValueMin:" $1 "\\t" $4; print "DoubleValueSum:" $1 "\\t" $4 * 4096 ".25"
        print "DoubleValueSum:tiny " NR "\\t" $3 "e-5"
        print "StringValueMax:" $1 "\\t" $2; print "StringValueMin:" $1 "\\t" $2
        print "UniqValueCount:" $1 "\\t" $2; print "ValueHistogram:" $1 "\\t" $2 }""",
    "environment.sh": """cat; env | grep -E \\
        -e '^(COLOUR|my_own_name|mapreduce_job_reduces)=' \\
        -e '^(mapreduce_task_(ismap|partition)|mapred_task_is_map)=' \\
        -e '^(mapreduce_)?map_input_(file|start|length)='|sort""",
    "shipped/filter.sh": "cat tools/a.txt tools.tar.gz/a.txt; tr ' ' '\\n' | grep -v -x -f stop",
    "shipped/stop.txt": "the\nof",
    "packed/a.txt": "unpacked",
}


def encode_lines(rows):
    return "".join(f"{row}\n" for row in rows).encode()


def write_input_files(directory):
    rng = random.Random(6)
    words = ["the", "of", "é", "naïve", "日本語", "😀", "Z", *(f"w{n}" for n in range(300))]
    text = encode_lines(" ".join(rng.choices(words, k=rng.randrange(9))) for _ in range(2000))
    files = {
        **{name: encode_lines([source]) for name, source in PROGRAMS.items()},
        **{name: encode_lines([name]) for name in GLOB_FILES},
        "words.txt": text,
        "words.txt.gz": gzip.compress(text[:999]) + gzip.compress(text[999:]),
        "words.txt.bz2": bz2.compress(text),
        "z.deflate": zlib.compress(text),
        "z.snappy": HADOOP_CODECS_BY_NAME["snappy"].compress(text * 9),
        "short.txt": b"one\ntwo\n",
        "empty.txt": b"",
        "even.txt": encode_lines(f"{n:09d}" for n in range(190)),
        "dir/a": b"in a directory\n",
        "dir/_hidden": b"hidden\n",
        "ends.txt": b"\xef\xbb\xbfa\r\nb\rc\r\r\n\nd \xef\xbb\xbf\n\re",
        "bytes.txt": b"\xff\n\xff\x00\n\xfe\tx\ncaf\xe9\n\x00\n\n\ta\n\xc3\n\xe6\x97\n\xff\xff\n",
        "ragged.txt": b"a\t-5\nb\nc\t3\nd\t-0.5\ne\t10\nf\t2.50\n",
        "dotted.txt": encode_lines(
            ".".join([*(str(rng.randrange(14)) for _ in range(3)), str(n), "x"][: 4 + n % 2])
            for n in range(500)
        ),
        "table.txt": encode_lines(
            f"{rng.choice(words[:7])}\t{rng.choice(words)}\t{rng.randrange(-99, 99) / 4}\t{n - 99}"
            for n in range(600)
        ),
    }
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        (directory / name).write_bytes(content)
    for archive_format in ("zip", "gztar"):
        shutil.make_archive(directory / "shipped" / "tools", archive_format, directory / "packed")


@pytest.fixture(scope="module")
def directory(hadoop):
    write_input_files(hadoop.working_directory)
    return hadoop.working_directory


def read_decompressed_parts(output):
    parts = {part.name: part for part in output.glob("part-*")}
    return {name: DECOMPRESS.get(p.suffix, bytes)(p.read_bytes()) for name, p in parts.items()}


@pytest.mark.parametrize("name", CASES)
def test_part_files_match_hadoop(name, hadoop, directory, tmp_path):
    arguments = shlex.split(CASES[name])
    environment = make_child_environment(LC_ALL="C.UTF-8")
    process = run_cli(
        "streaming", *arguments, "-output", tmp_path / "mrfast", cwd=directory, env=environment
    )
    assert process.returncode == 0, process.stderr
    assert hadoop.send_request("streaming", *arguments, "-output", tmp_path / "hadoop") == ["0"], (
        hadoop.read_log()
    )
    assert read_decompressed_parts(tmp_path / "hadoop")
    assert read_decompressed_parts(tmp_path / "mrfast") == read_decompressed_parts(
        tmp_path / "hadoop"
    )


@pytest.mark.parametrize("pattern", GLOBS)
def test_hadoop_reads_the_expected_files(pattern, hadoop, directory, tmp_path):
    arguments = "-input", pattern, "-mapper", "cat", "-output", tmp_path / "out"
    assert hadoop.send_request("streaming", *arguments) == ["0"], hadoop.read_log()
    assert (tmp_path / "out/part-00000").read_text().split() == GLOBS[pattern].split()


@pytest.mark.parametrize("pattern", INVALID_GLOBS)
def test_hadoop_rejects_the_glob(pattern, hadoop, directory, tmp_path):
    arguments = "-input", pattern, "-mapper", "cat", "-output", tmp_path / "out"
    assert hadoop.send_request("streaming", *arguments) != ["0"]


@pytest.mark.parametrize("line", SUBSTITUTIONS)
def test_hadoop_substitutes_the_expected_value(line, hadoop, directory, tmp_path):
    arguments = *shlex.split(line), "-input", "short.txt", "-output", tmp_path / "out"
    program = "-mapper", "sh -c 'cat >/dev/null; printenv x'", "-reducer", "NONE"
    assert hadoop.send_request("streaming", *arguments, *program) == ["0"], hadoop.read_log()
    assert (tmp_path / "out/part-00000").read_text() == f"{SUBSTITUTIONS[line]}\t\n"
