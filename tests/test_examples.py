"""Runs the command in each example's docstring."""

import shlex
import sys

import pytest

from tests.support import CLI_COMMAND, ROOT, run_command

EXPECTED = {
    "wordcount": "and\t4\nat\t2\nclimbs\t1\ncome\t1\ncounts\t1\ndawn\t1\ndusk\t1\nhome\t1\n"
    "keeper\t4\nkeeps\t1\nlamp\t2\nlights\t1\none\t1\nrest\t1\nsea\t2\nship\t1\nships\t3\n"
    "sleeps\t1\nstairs\t1\nthe\t12\nthree\t1\nturns\t2\ntwo\t1\n",
    "mail_domains": "example.com\t3\nexample.org\t1\nlists.example.net\t1\n",
    "highest_score": "algebra\t93\nbiology\t88\nchemistry\t100\n",
    "join": "lamp\tLisbon\nkettle\tOsaka\nteapot\tOsaka\nladder\tunknown\n",
    "secondary_sort": "fan\t[100, 0.5]\npump\t[30, 0.5]\npump\t[100, -1.5]\n",
    "kmeans": "1.00\t1.00\n9.00\t8.00\n",
    "parquet_sales": "{'Lisbon': 11.0, 'Osaka': 21.5}\n"
    "{'store': ['Lisbon', 'Osaka'], 'revenue': [11.0, 21.5]}\n",
    "top_words": "the\t12\nand\t4\nkeeper\t4\n",
}


def run_example(name):
    text = (ROOT / "examples" / f"{name}.py").read_text()
    command = next(line for line in text.splitlines() if line.startswith(("mrfast ", "python ")))
    program, *arguments = shlex.split(command)
    process = run_command(
        *(CLI_COMMAND if program == "mrfast" else [sys.executable]), *arguments, cwd=ROOT
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.decode()


@pytest.mark.parametrize("name", EXPECTED)
def test_example_prints_expected_output(name):
    assert run_example(name) == EXPECTED[name]


def test_inverted_index_maps_words_to_files():
    index = dict(line.split("\t") for line in run_example("inverted_index").splitlines())
    assert index["ships"] == '["lighthouse.txt", "tide.txt"]'
    assert index["tide"] == '["tide.txt"]'
    assert len(index) == 28


def test_pagerank_converges_to_exact_solution():
    ranks = dict(line.split("\t") for line in run_example("pagerank").splitlines())
    # The solution of the four linear equations.
    exact = {"about": 0.951, "blog": 0.15, "home": 1.884, "shop": 1.015}
    assert {page: float(rank) for page, rank in ranks.items()} == pytest.approx(exact, abs=0.02)
