"""A loop over a set needs no CPython call if the shuffle makes its order unobservable."""

import json

import pytest

import mrfast
from mrfast.compiler.compiled import CompiledFunction
from tests.compiler.differential import MEMORY, build_mapper_source, execute_source

ORDER_INDEPENDENT = [
    "for w in set(words): yield w, key",
    "for w in set(words): yield (key, w), (1, words.count(w) / len(words))",
    "for w in {*words}:\n    n = len(w)\n    if n > 1 and w not in ('a',): yield w, n",
    "yield from ((w, 1) for w in {w.lower() for w in words})",
]
ORDER_DEPENDENT = [
    "for w in set(words): yield key, w",
    "for w in set(words): yield len(w), w",
    "for n, w in enumerate(set(words)): yield w, n",
    "for w in set(words): yield w, 1\nyield 'last', w",
    "for w in set(words):\n    yield w, 1\n    break",
    "for w in set(words):\n    yield w, key\n    key = w",
    "for w in set(words):\n    if len(w) > 1: key = w\n    yield w, key",
    "for w in set(words):\n    yield w, 1\n    yield 'a', w",
    "for w in set(words): yield w, words.pop()",
    "for w, n in zip(set(words), range(9)): yield w, n",
    "try:\n    for w in set(words): yield w, int(w)\nexcept ValueError: pass",
]


@pytest.mark.parametrize("body", ORDER_INDEPENDENT + ORDER_DEPENDENT)
def test_only_order_independent_loops_are_relaxed(body):
    function = execute_source(build_mapper_source(f"words = value.split()\n{body}"))["mapper"]
    nodes = CompiledFunction(
        function, is_reducer=False, memory=MEMORY, is_shuffled=True
    ).program.nodes
    starts = [node for node in nodes if getattr(node, "name", "") == "vm.iterate"]
    assert any(len(start.operands) == 4 for start in starts) == (body in ORDER_INDEPENDENT)


@pytest.mark.parametrize(("reducers", "execution_mode"), [(1, "native"), (None, "called_out")])
def test_set_order_is_relaxed_only_before_a_shuffle(reducers, execution_mode, write_file, tmp_path):
    source = (
        "def mapper(offset, line):\n    for n in set(map(int, line.split())): yield n, offset\n"
    )
    paths = write_file("job.py", source), write_file("in.txt", "9 16 1 8 9\n8 1\n")
    actual, expected = (
        list(mrfast.run(*paths, reducers=reducers, no_compile=flag)) for flag in (False, True)
    )
    assert actual == expected
    mrfast.run(*paths, reducers=reducers, output=tmp_path / "out")
    report = json.loads((tmp_path / "out/_report.json").read_text())
    assert report["steps"][0]["functions"]["mapper"]["calls"] == {execution_mode: 2}
