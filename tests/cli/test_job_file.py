"""The parser of simple `mrfast run` command lines, compared with click."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mrfast.cli.commands.run import run_command
from mrfast.cli.job_file import parse_simple_run_command
from mrfast.options import OPTION_SPECS, parse_options

VALUES = st.sampled_from(["job.py", "in.txt", "a=1", "2", "-", ""])
OPTIONS = [parameter for parameter in run_command.params if parameter.param_type_name == "option"]


@st.composite
def draw_option(draw):
    option = draw(st.sampled_from(OPTIONS))
    flag = draw(st.sampled_from(option.opts))
    return [flag] if option.is_flag else [flag, draw(VALUES)]


@settings(max_examples=300)
@example([["--param", "a=1"], ["--param", "b=2"], ["-o", "a"], ["--output", "b"]], 0)
@given(st.lists(draw_option() | VALUES.map(lambda value: [value]), max_size=8), st.integers(0, 8))
def test_simple_command_line_is_parsed_as_by_click(groups, index):
    groups = [*groups[:index], ["job.py", "in.txt"], *groups[index:]]
    command_line = [argument for group in groups for argument in group]
    parameters = run_command.make_context("run", list(command_line)).params
    expected = {name: value for name, value in parameters.items() if value not in (None, False, ())}
    assert parse_simple_run_command(["run", *command_line]) == expected


@pytest.mark.parametrize(
    "command_line",
    [
        "",
        "sort a b",
        "--version run job.py in.txt",
        "run job.py",
        "run job.py -o out",
        "run job.py in.txt --help",
        "run job.py in.txt --unknown",
        "run job.py in.txt --workers",
        "run job.py in.txt --workers -1",
        "run job.py in.txt --workers=2",
        "run job.py in.txt -qv",
        "run job.py -- -in.txt",
    ],
)
def test_other_command_lines_are_left_to_click(command_line):
    assert parse_simple_run_command(command_line.split()) is None


def test_omitted_options_have_the_same_values_as_with_click():
    parameters = run_command.make_context("run", ["job.py", "in.txt"]).params
    assert parse_options({name: parameters[name] for name in OPTION_SPECS}) == parse_options({})


def test_mrjob_script_is_left_to_click(write_file):
    script = write_file("job.py", "from mrjob.job import MRJob")
    assert parse_simple_run_command(["run", str(script), "in.txt"]) is None
