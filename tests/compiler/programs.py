"""Generates random jobs, and edge-case inputs for them.

A placeholder such as `$i` in a template names the type of its expression. A few placeholders get
another type, so that the programs also raise and catch each class of exception.
"""

import math
import re
import textwrap
from typing import NamedTuple

INTS = [0, 1, -1, 2, 3, 7, -7, 10, 255, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), 2**64]
FLOATS = [0.0, -0.0, 0.1, 0.5, 1.0, -2.5, 3.0, 1e16, 1e308, 5e-324, 2.0**53, math.inf, math.nan]
TEXTS = ["", "a", "b", "ab", "a,b", "a b  c", "12", "1,2,3", "é", "да,нет", "中文 字", "😀x", "a\0"]
TEXTS += ["the quick brown fox, " * 4, "длинная строка, " * 6]

# i int, n small int, f float, s str, b bool, l list of ints, w list of strs, t tuple, d dict
# of str to int, c Counter, e set of ints, g iterable of ints, x anything
EXPRESSIONS = {
    "n": "0 | 1 | 2 | 3 | -1 | -2 | 5 | ($i % 4) | len($w[:3])",
    "i": """i0 | i1 | i0 | i1 | $n | LIMIT | ($i + $i) | ($i - $i) | ($i * $n) | ($i // $i)
        | ($i % $i) | (-$i) | abs($i) | ($i & $i) | ($i ^ $n) | ($i >> $n) | ($i << $n)
        | ($n ** $n) | len($s) | len($l) | len($d) | len($e) | $l[$n] | $d[$s] | $c[$s]
        | $d.get($s, $i) | sum($g) | sum($g, $i) | min($g) | max($g, default=$i) | min($i, $i)
        | max($i, $i, $i) | max($g, key=abs) | min($g, key=lambda v: v % 3)
        | ($i if $b else $i) | ($i or $i) | double_value($i) | clamp($i, top=$n) | $l.index($i)
        | $l.count($i) | ($b + $b) | next(iter($g), $n) | next(v for v in $g if v > $n)
        | reduce(lambda a, v: a - v, $g) | reduce(operator.add, $g, $n) | divmod($i, $i)[$n]
        | int($s) | (lambda v, k=$i: v + k)($i) | TABLE[$s] | TABLE.get($s, $n) | (i1 := $i)
        | parse_int($s) | sum(v ^ k for v, k in zip($g, $l))
        | sum(k for k, _ in enumerate($s, $n))""",
    "f": """f0 | f0 | 0.1 | 2.5 | -0.0 | ($f + $f) | ($f - $i) | ($f * $f) | ($i / $i)
        | ($f / $f) | ($f // $f) | ($f % $f) | ($f ** $n) | (-$f) | abs($f) | min($f, $f)
        | max($f, $i) | float($i) | sum([$f, $f, $i, $f]) | sum(v / 10 for v in $g)
        | sum([$i, $f], $f) | max([$f, $f, $f]) | math.lgamma($n + 0.5) | statistics.fmean($g)""",
    "s": """s0 | s1 | s0 | s1 | "a" | "é" | "" | ($s + $s) | ($s * $n) | $s[$n] | $s[$n:]
        | $s[:$n] | $s[$n:$n] | $s[::$n] | $s[$n:$n:$n] | $w[$n] | f"{i0}-{s0!r}" | str($i)
        | ",".join($w) | "".join(sorted($s)) | "".join(ch for ch in $s if ch != "a")
        | "".join(reversed($s)) | min($w) | max($w, key=len) | $s.strip() | ($s and $s)
        | max($d, key=d0.get) | "/".join(map(str, $g)) | str($l) | $s.expandtabs($n)""",
    "b": """True | ($i < $i) | ($i <= $f) | ($f > $f) | ($i == $f) | ($s >= $s) | ($s != $s)
        | ($l < $l) | ($t == $t) | ($t < $t) | ($x == $x) | ($n < $i <= $i) | ($i in $l)
        | ($s in $s) | ($s not in $d) | ($i in $e) | ($x in (1, "a", None))
        | ($s in {"a", "b", "ab"}) | ($s in TABLE) | ($i in $g) | ($s in $d.keys())
        | ($i in $d.values()) | (not $x) | ($b and $b) | ($b or $b) | bool($x) | ($x is None)
        | ($l is $l) | any(v > $n for v in $g) | all($g) | isinstance($x, int)
        | isinstance($x, (list, str)) | (type($x) is tuple) | (type($x) == dict) | ($e <= $e)
        | ($e == $e) | ($d == $d) | ($f in [$f, $f]) | ([f0] == [f0])""",
    "l": """l0 | l1 | l0 | l1 | NUMBERS | [] | [$i, $i] | list($g) | sorted($g)
        | sorted($g, reverse=$b) | sorted($g, key=lambda v: -v % 3) | sorted($e)
        | sorted(set($g)) | ($l + $l) | ($l * $n) | $l[$n:] | $l[$n:$n:$n]
        | [v + $i for v in $g if $b] | [v - k for v in $g for k in $l[:2]] | [*$g, $i]
        | $l.copy() | heapq.nlargest($n, $g) | heapq.nsmallest($n, $g, key=abs)""",
    "w": """w0 | w0 | $s.split() | $s.split(",") | list($s) | sorted($w)
        | sorted($w, key=len, reverse=True) | [$s, $s] | list($d) | [v + "x" for v in $w]
        | list(filter(None, $w)) | list(map(str.upper, $w))
        | [k for k, _ in $c.most_common($n)] | sorted($d, key=d0.get) | list(set($w))""",
    "t": """($i, $s) | ($i, $i) | ($f, $i) | tuple($g) | ($t + $t) | $t[$n:] | make_pair($x)
        | (*$l, $s) | min($d.items(), key=operator.itemgetter(1)) | tuple(sorted($d.items()))
        | tuple(zip($w, $g)) | tuple(itertools.combinations($l[:4], 2))
        | tuple(itertools.permutations($w[:3], 2)) | tuple(itertools.product($l[:2], $s[:2]))
        | tuple(zip(*[$l, $l])) | tuple(itertools.pairwise($g)) | tuple(sorted([$t, $t, $t]))
        | tuple(sorted([$f, $f, $i])) | tuple($c.most_common())""",
    "d": """d0 | d0 | TABLE | {} | {$s: $i, $s: $i} | {k: len(k) for k in $w}
        | dict(zip($w, $g)) | dict($d) | {**$d, "a": $i} | dict($c) | $d.copy() | dict(a=$i)
        | count_by_initial($w)""",
    "c": """c0 | c0 | Counter($w) | Counter($s) | Counter(v[:1] for v in $w) | ($c + $c)
        | Counter($d)""",
    "e": """e0 | e0 | set($g) | {$i, $i} | {8, 16, 0} | {v % 9 for v in $g} | ($e & $e)
        | ($e - $e) | $e.union($e) | ($e ^ $e) | frozenset($l) | ODD""",
    "g": """$l | $l | $l | $e | range($n) | range($n, 6, $n) | (v + $n for v in $g)
        | map(double_value, $g) | map(len, $w) | filter(lambda v: v & 1, $g)
        | $d.values() | filter_even($g)
        | parse_ints($w) | iter($l) | reversed($l) | itertools.chain($g, $l)
        | itertools.islice($g, $n) | map(max, $l, $l) | itertools.chain.from_iterable([$l, $l])
        | itertools.islice($g, $n, None) | itertools.islice($g, $n, $n)
        | map(sum, itertools.combinations($l[:4], $n))
        | map(sum, itertools.product($l[:2], repeat=2)) | itertools.accumulate($l)
        | (k + sum(g) for k, g in itertools.groupby($l, key=lambda v: v % 2))""",
    "x": "x0 | x0 | None | $i | $f | $s | $b | $l | $w | $t | $d | $c | $e",
}
STATEMENTS = """i0 = $i | i1 = $i | f0 = $f | s0 = $s[:200] | s1 = $s[:200] | l0 = $l[:20]
    | l1 = l0 | w0 = $w[:9] | d0 = $d | e0 = $e | c0 = $c | x0 = $x | i0 += $i | i1 -= $i
    | f0 *= $f | f0 /= $i | s0 += $s[:9] | l0 += $l[:3] | e0 &= $e | c0 += Counter($w)
    | i0, i1 = i1, $i | i0, i1 = $g | i0, *l0 = list($g)[:20] | *w0, s0 = $w
    | s0, s1 = $s.split(",")
    | s0, s1 = $s.split(" ", 1) | (i0, s0), f0 = ($i, $s[:9]), $f | i0 = i1 = $i | late = $x
    | x0 = late | l0.append($i) | l1.extend(v for v in $l[:3] if v not in l1)
    | l0.insert($n, $i) | x0 = l0.pop() | x0 = l1.pop($n) | l0.remove($i) | l0.reverse()
    | l0.sort() | l0[$n] = $i | l0[$n] += $n | l1.sort(key=lambda v: v + len(l1), reverse=$b)
    | l0[$n:$n] = $l[:4] | del l1[$n:] | bisect.insort(l1, $i)
    | del l0[$n] | d0[$s] = $i | d0[$s] += 1 | del d0[$s] | x0 = d0.setdefault($s, $i)
    | x0 = d0.pop($s, None) | d0.update($d) | c0[$s] += i1 | c0.update($w) | e0.add($i)
    | e0.discard($i) | e0.update([v for v in $l if v == v]) | mrfast.count($s[:2], $n)
    | mrfast.count("seen")
    | heapq.heappush(l0, $i) | x0 = heapq.heappop(l0) | i0 = heapq.heappushpop(l1, $i)
    | x0 = heapq.heapreplace(l0, $i)
    | yield $s, $x | yield $t, $x | yield $i, ($x, $x) | yield $x, l0 | yield from zip($g, $w)
    | assert $b | yield "value", $x | yield "value", $i | yield "value", $f | yield "value", $b
    | yield "value", $t"""
ERRORS = ["ValueError", "(KeyError, IndexError)", "TypeError", "ArithmeticError", "Exception", ""]
LOOPS = """for i1 in itertools.islice($g, 6) | for i0 in $l[:5] | for s1 in $s[:5]
    | for s0, i0 in $d.items() | for i0, s1 in enumerate($w[:5])
    | for i0, i1 in zip($g, $l[:4])
    | for i1 in parse_ints($w[:5]) | for i0 in filter_even($l[:5])"""

PRELUDE = """
import bisect, heapq, itertools, math, operator, statistics
from collections import Counter, defaultdict
from functools import reduce
import mrfast

LIMIT = 4
NUMBERS = [3, 1, 2]
TABLE = {"a": 1, "ab": 2, "é": 3}
ODD = frozenset([1, 3, 7, 255])

def double_value(v):
    return v + v

def clamp(v, low=0, *, top):
    if v < low:
        return low
    v = min(v, top)
    return v

def make_pair(v):
    return v, 1

def parse_int(text):
    try:
        return int(text)
    except ValueError:
        return -1

def filter_even(items):
    for item in items:
        if item % 2 == 0:
            yield item
    yield 0

def parse_ints(words):
    for word in words:
        try:
            yield int(word)
        except Exception:
            mrfast.count("invalid")

def count_by_initial(words):
    grouped = defaultdict(list)
    for word in words:
        grouped[word[:1]].append(word)
    return {key: len(items) for key, items in grouped.items()}
"""
START = "l1, d0, c0, e0 = [], dict(zip(w0, l0)), Counter(w0), set(l0)\n    if l0: late = 0"
FINISH = 'yield "end", [i0, i1, f0, s0, s1, l0, l1, w0, d0]'


class Grammar(NamedTuple):
    expressions: dict[str, str]
    statements: str
    loops: str


GRAMMAR = Grammar(EXPRESSIONS, STATEMENTS, LOOPS)


def _split_choices(text):
    return [part.strip() for part in re.split(r"\s\|\s", text)]


class ProgramGenerator:
    def __init__(self, random, grammar=GRAMMAR):
        self._grammar = grammar
        self._random = random
        self._templates = {
            type_code: _split_choices(text) for type_code, text in grammar.expressions.items()
        }

    def expand_template(self, template, depth):
        return re.sub(
            r"\$(\w)",
            lambda placeholder: self._generate_expression(placeholder[1], depth),
            template,
        )

    def _generate_expression(self, type_code, depth):
        if type_code not in "ng" and self._random.random() < 0.02:
            type_code = self._random.choice("fslx")
        templates = self._templates[type_code]
        template = self._random.choice(templates[: 2 if depth <= 0 else None])
        if ":=" in template and depth < 2:  # `:=` may be a syntax error in a comprehension
            template = templates[0]
        return self.expand_template(template, depth - 1)

    def generate_block(self, depth, in_loop=False):
        count = self._random.randint(1, 3)
        return textwrap.indent(
            "\n".join(self._generate_statement(depth, in_loop) for _ in range(count)), "    "
        )

    def _generate_statement(self, depth, in_loop):
        random = self._random
        draw = random.random() if depth > 0 else 1
        has_else = draw < 0.1 or 0.6 < draw < 0.65
        else_clause = f"\nelse:\n{self.generate_block(depth - 1, in_loop)}" if has_else else ""
        if draw < 0.05 or 0.1 <= draw < 0.25:
            loop = self.expand_template(random.choice(_split_choices(self._grammar.loops)), 1)
            return f"{loop}:\n{self.generate_block(depth - 1, True)}{else_clause}"
        if draw < 0.4:
            condition = self.expand_template("$b", 2)
            return f"if {condition}:\n{self.generate_block(depth - 1, in_loop)}{else_clause}"
        if draw < 0.65:
            clauses = sorted(random.sample(ERRORS, 2), key=ERRORS.index)
            handlers = "".join(
                f"\nexcept {error}:\n{self.generate_block(0, in_loop)}" for error in clauses
            )
            last = f"\nfinally:\n{self.generate_block(0, in_loop)}" if random.random() < 0.2 else ""
            return f"try:\n{self.generate_block(depth - 1, in_loop)}{handlers}{else_clause}{last}"
        if random.random() < 0.06:
            return f"if {self.expand_template('$b', 1)}: " + random.choice(
                ["break", "continue"] if in_loop else ["return"]
            )
        template = random.choice(_split_choices(self._grammar.statements))
        line = self.expand_template(template, random.randint(1, 3))
        # Without this handler, most records would end in an exception.
        guarded = f'try:\n    {line}\nexcept Exception:\n    mrfast.count("caught")'
        return guarded if random.random() < 0.7 else line


def _generate_job(random, header, generate_body, grammar=GRAMMAR):
    while True:
        body = generate_body(ProgramGenerator(random, grammar))
        source = f"{PRELUDE}\n{header}\n{body}\n    {FINISH}\n"
        try:
            compile(source, "", "exec")
        except SyntaxError:
            continue
        return source


def generate_mapper(random, grammar=GRAMMAR, block_count=1):
    header = f"def mapper(i1, record):\n    i0, f0, s0, s1, l0, w0, x0 = record\n    {START}"
    return _generate_job(
        random,
        header,
        lambda generator: "\n".join(generator.generate_block(2) for _ in range(block_count)),
        grammar,
    )


def generate_stateful_mapper(random):
    """Generate a mapper whose variables are mostly globals, with aliases of its containers."""
    global_names = "i1, s1, l0, l1, d0, c0, e0, x0"
    header = f"""
{global_names} = 1, "", [5, 1], [], {{"a": 1}}, Counter("ab"), {{8, 0}}, None
ALIASES = [l0, l1, d0, c0, e0]
def final():
    return {global_names}, ALIASES, NUMBERS, TABLE
def mapper(key, record):
    global {global_names}
    i0, f0, s0, _, _, w0, late = record"""
    return _generate_job(
        random,
        header,
        lambda generator: generator.generate_block(2) + "\n" + generator.generate_block(1),
    )


def generate_reducer(random, grammar=GRAMMAR):
    """Generate a reducer that reads some values in a loop, and then any remaining ones at once."""
    header = (
        f"def reducer(i1, records):\n    i0, f0, s0, s1, l0, w0, x0 = next(records)\n    {START}"
    )

    def generate_body(generator):
        target = random.choice(["i0, f0, s0, s1, l0, w0, x0", "i0, _, s1, _, l1, _, x0", "x0"])
        loop = textwrap.indent(
            f"for {target} in records:\n{generator.generate_block(1, True)}", "    "
        )
        return f"{loop}\n    x0 = len(list(records))\n{generator.generate_block(1)}"

    return _generate_job(random, header, generate_body, grammar)


def generate_record(random):
    def choose_int():
        return random.choice(INTS[:8] if random.random() < 0.9 else INTS)

    def choose_text():
        return random.choice(TEXTS)

    numbers = [choose_int() for _ in range(random.choice([0, 1, 2, 2, 3, 5, 12, 40]))]
    words = [choose_text() for _ in range(random.choice([0, 1, 2, 3, 12]))]
    other = random.choice([None, True, b"ab", (1, "a"), {"a": [1]}, 1.0, [[1], [2]]])
    return choose_int(), random.choice(FLOATS), choose_text(), choose_text(), numbers, words, other
