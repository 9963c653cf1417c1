"""`mrfast sort` against GNU sort in the C locale."""

import gzip
import random
import re
import shutil
import subprocess

import pytest

import mrfast
from mrfast.cli.commands.sort import run_command as command
from tests.support import run_cli

WORDS = [
    *b"a A b B ab aB Ab z _ [ ~ x\0y x\1y x\2 \1 \xff \xc3\xa9 \r".split(b" "),
    *b"0 -0 00 1 -1 +1 01 007 7 10 9 -9 -10 1.5 1.50 -1.5 .5 -.5 0.5 0.05 1. . - -. 1,5 1x".split(),
    *b"1e3 1E-3 -1e3 0x1F inf -inf INF 1e4000 1e-4000 1e99999 1.0000000000000000001".split(),
    *b"123456789012345 1234567890123456 12345678901234567 -1234567890123456".split(),
    *(sign + b"9" * length for sign in (b"", b"-") for length in (125, 126, 127, 300)),
    b"",
    b"w" * 70,
]


def has_gnu_sort():
    return shutil.which("sort") and b"GNU" in subprocess.check_output(["sort", "--version"])


needs_gnu_sort = pytest.mark.skipif(not has_gnu_sort(), reason="needs GNU sort")


def run_gnu_sort(*arguments):
    command = ["env", "LC_ALL=C", "sort", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=False)


def run_mrfast_sort(directory, *arguments):
    output = directory / "sorted"
    command.main([*map(str, arguments), "-q", "-o", str(output)], standalone_mode=False)
    return output.read_bytes()


def generate_lines(rng, count, terminator=b"\n"):
    separators = [b",", b",", b" ", b"  ", b"\t", b", ", b"\n" if terminator == b"\0" else b" ,"]
    words = rng.sample(WORDS, rng.choice([4, 12, len(WORDS)]))
    lines = [
        rng.choice([b"", b"", b" "])
        + b"".join(rng.choice(words) + rng.choice(separators) for _ in range(rng.randrange(5)))
        + rng.choice(words)
        for _ in range(count)
    ]
    return terminator.join(line.replace(terminator, b"") for line in lines) + rng.choice(
        [terminator, b""]
    )


def generate_flags(rng):
    return rng.choice(["", "", "n", "g"]) + "".join(flag for flag in "bfr" if rng.random() < 0.25)


def generate_options(rng):
    options = [f"-{flag}" for flag in generate_flags(rng)]
    options += [option for option in ("-s", "-u") if rng.random() < 0.25]
    options += rng.choice([[], ["-t,"], ["-t", " "], ["-t", "\\0"]])
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
        key = str(rng.randint(1, 4)) + rng.choice(["", "", ".1", ".2", ".5"])
        key += rng.choice(["", generate_flags(rng)])
        if rng.random() < 0.7:
            key += f",{rng.randint(1, 4)}" + rng.choice(["", "", ".0", ".1", ".3"])
            key += rng.choice(["", "", "b", "r"])
        options.append(f"-k{key}")
    return options


@needs_gnu_sort
@pytest.mark.parametrize("seed", range(100))
def test_output_matches_gnu_sort_for_random_options(seed, write_file, tmp_path):
    rng = random.Random(seed)
    zero, terminator = (["-z"], b"\0") if seed % 5 == 0 else ([], b"\n")
    arguments = [
        *zero,
        *generate_options(rng),
        write_file("lines", generate_lines(rng, 400, terminator)),
    ]
    actual = run_mrfast_sort(tmp_path, *arguments, "--split-size", "8K")
    assert actual == run_gnu_sort(*arguments).stdout, arguments


@needs_gnu_sort
@pytest.mark.parametrize("options", ["-u", "-ru", "-t, -k2,2n -u", "-t, -k2,2 -s", "-t, -k3,3n"])
def test_output_matches_gnu_sort_with_many_runs_and_key_ranges(options, write_file, tmp_path):
    arguments = [*options.split(), write_file("lines", generate_lines(random.Random(5), 40_000))]
    actual = run_mrfast_sort(tmp_path, *arguments, "--split-size", "300K", "--workers", 3)
    assert actual == run_gnu_sort(*arguments).stdout


@needs_gnu_sort
@pytest.mark.parametrize("seed", range(40))
def test_check_reports_same_line_as_gnu_sort(seed, write_file):
    rng = random.Random(seed)
    options = generate_options(rng)
    lines = run_gnu_sort(*options, write_file("lines", generate_lines(rng, 700))).stdout.split(
        b"\n"
    )[:-1]
    if seed % 4:
        lines.insert(rng.randrange(len(lines)), rng.choice(lines))
    path = write_file("nearly", b"\n".join(lines) + b"\n")
    expected = re.findall(rb":(\d+): disorder", run_gnu_sort("-c", *options, path).stderr)
    actual = []
    try:
        command.main(["-c", *options, str(path)], standalone_mode=False)
    except mrfast.MrfastError as error:
        actual = re.findall(rb":(\d+): disorder", str(error).encode())
    assert actual == expected


def test_check_reads_stdin():
    assert run_cli("sort", "-cn", input=b"9\n10\n").returncode == 0
    process = run_cli("sort", "-c", input=b"9\n10\n")
    assert (process.returncode, process.stderr) == (1, "mrfast: stdin:2: disorder: '10'\n")
    process = run_cli("sort", "-Cu", input=b"a\na\n")
    assert (process.returncode, process.stdout, process.stderr) == (1, b"", "")


@pytest.mark.parametrize("options", ["", "-r", "-s", "-sr", "-u"])
def test_fixed_size_records_sort_by_key_prefix(options, write_file, tmp_path):
    rng = random.Random(1)
    records = [bytes(rng.choices(b"\0\1\n \xff", k=3)) + rng.randbytes(17) for _ in range(3000)]
    if options == "-u":
        expected = sorted({record[:3]: record for record in reversed(records)}.values())
    else:
        size = 3 if "s" in options else 20
        expected = sorted(records, key=lambda record: record[:size], reverse="r" in options)
    arguments = ["--record-size", 20, "--key-size", 3, "--split-size", 20_001, *options.split()]
    assert run_mrfast_sort(tmp_path, *arguments, write_file("in", b"".join(records))) == b"".join(
        expected
    )


@pytest.mark.parametrize("check", [[], ["-c"]])
def test_truncated_last_record_is_an_error(check, write_file):
    process = run_cli("sort", *check, "--record-size", 4, write_file("records", b"aaaabb"))
    assert (process.returncode, process.stdout) == (1, b"")
    assert "records" in process.stderr


def test_buffer_size_and_temporary_directory_options_apply(write_file, tmp_path):
    lines = write_file("lines", random.Random(1).randbytes(1_000_000).replace(b"\0", b"\n") * 30)

    def has_spilled(size):
        process = run_cli("sort", "-v", "--workers=1", "-S", size, lines, "-o", tmp_path / "sorted")
        assert process.returncode == 0
        return bool(re.search(r"^SPILLS\t", process.stderr, re.MULTILINE))

    assert [has_spilled(size) for size in ("1", "1048576", "1G")] == [True, False, False]
    assert f"temporary files in {lines}" in run_cli("sort", "-T", lines, lines).stderr


def test_compress_option_writes_gzip(write_file, tmp_path):
    assert (
        gzip.decompress(run_mrfast_sort(tmp_path, "--compress=gzip", write_file("in", "b\na")))
        == b"a\nb\n"
    )


def test_general_numbers_rank_words_then_nan_then_numbers(write_file, tmp_path):
    ordered = b"word\nnan\n-nan\n-inf\n-1e3\n-0\n0\n1e-3\n0x10\n17\ninf\n"
    lines = write_file("lines", b"".join(reversed(ordered.splitlines(keepends=True))))
    assert run_mrfast_sort(tmp_path, "-g", lines) == ordered


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-k0", "count from 1"),
        ("-k1.0", "count from 1"),
        ("-k1,x", "not of the form"),
        ("-k1M", "has the flag M"),
        ("-ng", "both -n and -g"),
        ("-S lots", "not a size"),
        ("-c -o out", "exactly one INPUT and no -o"),
        ("--key-size 3", "requires a --record-size"),
        ("-z --record-size 3", "-z cannot be combined"),
        ("-t ab", "-t takes one byte"),
    ],
)
def test_invalid_options_exit_with_status_2(options, message, write_file):
    process = run_cli("sort", *options.split(), write_file("lines", b"a\n"))
    assert process.returncode == 2
    assert message in process.stderr
