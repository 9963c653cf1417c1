"""Compiled code observes each change that the job makes to process state between two records."""

import json
import os
import shutil
import subprocess
import textwrap

import pytest

from mrfast.compiler.program import Program
from tests.compiler.differential import build_mapper_source, execute_source
from tests.support import make_child_environment, read_parts, run_cli

PRELUDE = """
import abc, calendar, codecs, csv, decimal, functools, io, json, locale, math, os, re, sys, time
import types, urllib.parse
from datetime import date, datetime, tzinfo, timedelta
from decimal import Decimal
class Marker(abc.ABC): pass
class Settings:
    @property
    def scale(self): return 1
class Zone(tzinfo):
    hours = 1
    def utcoffset(self, timestamp): return timedelta(hours=self.hours)
def add(number, *, step=1): return number + step
SETTINGS, ADD_TWO = Settings(), functools.partial(add, step=2)
ZONED = datetime(2020, 1, 1, tzinfo=Zone())
codecs.register_error("custom", lambda error: ("?", error.end))
"""
SET_ZONE = "os.environ['TZ'] = 'JST-9'; time.tzset()"
SET_LOCALE = "locale.setlocale(locale.LC_ALL, 'test')"
SET_PRECISION = "decimal.getcontext().prec = 2"
TRAP_FLOATS = "decimal.getcontext().traps[decimal.FloatOperation] = True"
LIMIT_DIGITS = "sys.set_int_max_str_digits(640)"
# A statement that changes state, and an expression whose value it changes. `text` is "12.345".
CASES = [
    (SET_ZONE, "datetime(2020, 1, 1).timestamp()"),
    (SET_ZONE, "datetime(2020, 1, len(text)).timestamp()"),
    (SET_ZONE, "datetime(2020, 1, 1).astimezone().isoformat()"),
    (SET_ZONE, "date.fromtimestamp(86000)"),
    (SET_ZONE, "date(2020, 1, 1).strftime('%s')"),
    (SET_ZONE, "f'{date(2020, 1, 1):%s}'"),
    (SET_ZONE, "'{:%s}'.format(date(2020, 1, 1))"),
    (SET_ZONE, "time.localtime(0).tm_hour"),
    (SET_PRECISION, "Decimal('1') / 3"),
    (SET_PRECISION, "Decimal('1') / 8"),
    (SET_PRECISION, "-Decimal('1.2345')"),
    (SET_PRECISION, "Decimal(2).sqrt()"),
    (SET_PRECISION, "sum([Decimal(text), Decimal(text)])"),
    ("decimal.getcontext().prec = 40", "Decimal('1') / 3"),
    ("decimal.getcontext().rounding = 'ROUND_UP'", "Decimal('1.21').quantize(Decimal('0.1'))"),
    ("decimal.getcontext().rounding = 'ROUND_UP'", "f'{Decimal(\"1.21\"):.1f}'"),
    (
        "decimal.getcontext().rounding = 'ROUND_UP'",
        "f'{Decimal(text):.1f}', round(Decimal(text), 1)",
    ),
    ("decimal.getcontext().capitals = 0", "str(Decimal('1e9'))"),
    ("decimal.getcontext().capitals = 0", "str(Decimal('0.00000000' + text[0]))"),
    ("decimal.getcontext().traps[decimal.InvalidOperation] = False", "Decimal('x')"),
    (TRAP_FLOATS, "Decimal(1.5)"),
    (TRAP_FLOATS, "Decimal(text) < 1.5"),
    (LIMIT_DIGITS, "int('1' * 700) % 7"),
    (LIMIT_DIGITS, "int('0' * 700)"),
    (LIMIT_DIGITS, "int('0' * 700 + text[0])"),
    (LIMIT_DIGITS, "len('%d' % (int('f' * 600, 16),))"),
    ("csv.field_size_limit(3)", "next(csv.reader([text]))"),
    ("csv.register_dialect('excel', delimiter='.')", "next(csv.DictReader([text], ['a', 'b']))"),
    (
        "urllib.parse.uses_relative.append('s3'); urllib.parse.uses_netloc.append('s3')",
        "urllib.parse.urljoin('s3://bucket/a', 'b')",
    ),
    (
        "codecs.register_error('custom', lambda error: ('!', error.end))",
        "'é'.encode('ascii', 'custom')",
    ),
    ("os.environ['SCALE'] = '2'", "os.getenv('SCALE')"),
    ("os.environ = {'SCALE': '2'}", "os.getenv('SCALE')"),
    ("math.sqrt = abs", "math.sqrt(4)"),
    ("Marker.register(str)", "isinstance(text, Marker)"),
    ("Settings.scale = property(lambda self: 2)", "SETTINGS.scale"),
    ("add.__kwdefaults__['step'] = 5", "add(1)"),
    ("add.__code__ = (lambda number, *, step=1: -number).__code__", "add(1)"),
    ("ADD_TWO.keywords.__setitem__('step', 5)", "ADD_TWO(1)"),
    ("Zone.hours = 2", "ZONED.isoformat()"),
]
LOCALE_CASES = [
    (SET_LOCALE, "format(1.5, 'n')"),
    (SET_LOCALE, "'{:n}'.format(1.5)"),
    (SET_LOCALE, "'{:{}}'.format(1.5, 'n')"),
    (SET_LOCALE, "f'{float(text):n}'"),
]
LOCALE_DEFINITION = """
LC_NUMERIC
decimal_point ","
thousands_sep ""
grouping -1
END LC_NUMERIC
"""


def assert_change_is_observed(write_file, tmp_path, statement, expression, **environment):
    source = PRELUDE + textwrap.dedent(f"""
        def change_state():
            {statement}
        def mapper(offset, text):
            if not text:
                change_state()
                return
            try:
                yield offset, repr(({expression}))
            except Exception:
                yield offset, "error"
    """)
    # After a change, records fall back until the mapper is recompiled.
    arguments = (
        "run",
        "-q",
        write_file("job.py", source),
        write_file("in.txt", "12.345\n\n" + "12.345\n" * 99),
    )
    variables = make_child_environment(TZ="UTC", **environment)
    expected = run_cli(*arguments, "--no-compile", env=variables).stdout.splitlines()
    assert len({line.partition(b"\t")[2] for line in expected}) == 2
    run_cli(*arguments, "-o", tmp_path / "out", env=variables)
    assert read_parts(tmp_path / "out").splitlines() == expected
    report = json.loads((tmp_path / "out/_report.json").read_text())
    assert report["steps"][0]["functions"]["mapper"]["calls"].keys() & {"native", "called_out"}


@pytest.mark.parametrize(("statement", "expression"), CASES)
def test_state_change_is_observed(statement, expression, write_file, tmp_path):
    assert_change_is_observed(write_file, tmp_path, statement, expression)


@pytest.mark.skipif(not shutil.which("localedef"), reason="localedef is not installed")
@pytest.mark.parametrize(("statement", "expression"), LOCALE_CASES)
def test_locale_change_is_observed(statement, expression, write_file, tmp_path):
    # localedef exits with status 1, since the definition omits the other categories.
    command = [
        "localedef",
        "-c",
        "-i",
        write_file("definition", LOCALE_DEFINITION),
        tmp_path / "test",
    ]
    subprocess.run(command, capture_output=True, check=False)
    if not (tmp_path / "test/LC_NUMERIC").exists():
        pytest.skip("localedef lacks its character maps")
    statement = statement.replace("LC_ALL", "LC_NUMERIC")
    assert_change_is_observed(write_file, tmp_path, statement, expression, LOCPATH=str(tmp_path))


@pytest.mark.skipif(not os.path.exists("/usr/share/zoneinfo/right/UTC"), reason="no leap seconds")
def test_leap_second_zone_is_observed(write_file, tmp_path):
    statement = "os.environ['TZ'] = 'right/UTC'; time.tzset()"
    assert_change_is_observed(write_file, tmp_path, statement, "time.gmtime(1600000000).tm_sec")


def test_method_of_a_shuffled_object_changes_a_table(write_file):
    source = """
        RATES = {"current": 1}
        class Update:
            def apply(self):
                RATES["current"] = 2
        def mapper(offset, line):
            yield offset, int(line) or Update()
        def reducer(offset, values):
            for value in values:
                if offset == 2:
                    value.apply()
                else:
                    yield offset, value * RATES["current"]
    """
    result = run_cli("run", "-q", write_file("job.py", source), write_file("in.txt", "5\n0\n5\n"))
    assert result.stdout == b"0\t5\n4\t10\n"


@pytest.mark.parametrize(
    "expression",
    [
        "re.compile('(?:{})'.format(re.escape('a.b')) + f'{2:d}' + '%d' % 3, re.I | re.M)",
        "math.sqrt(2) * len('a b'.upper().encode()) + int('7')",
        "date(2020, 1, 1).replace(day=5) + timedelta(days=1)",
        "Decimal('1e-3') * 5 / 100",
        "os.path.join('a', 'b')",
    ],
)
def test_stateless_expression_is_folded(expression):
    program = Program(
        execute_source(build_mapper_source(f"yield key, {expression}", PRELUDE))["mapper"],
        is_reducer=False,
    )
    names = [node.name for node in program.nodes if hasattr(node, "name")]
    assert names == ["vm.emit", "vm.end_record"]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("json.JSONEncoder.item_separator = ','", b"['[1.5,2]']"),
        ("json.loads.__kwdefaults__['parse_float'] = str", b"""['["1.5", 2]']"""),
    ],
)
def test_patched_json_defaults_are_observed(statement, expected, write_file):
    source = f"""
        import json
        {statement}
        def mapper(_, line): yield None, repr([json.dumps(json.loads(line))])
    """
    result = run_cli("run", "-q", write_file("job.py", source), write_file("in.txt", "[1.5, 2]\n"))
    assert result.stdout.strip() == expected
