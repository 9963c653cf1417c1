"""The command-line options that every mrjob script accepts in addition to those it defines."""

import argparse
from collections.abc import Callable
from typing import Any

from mrfast.options import OPTION_SPECS, get_option_flags

# The options of `mrfast run` that a script accepts, unless it defines an option of that name.
ENGINE_OPTIONS = (
    "overwrite",
    "workers",
    "memory",
    "split_size",
    "input_compression",
    "tmp_dir",
    "max_bad_records",
    "task_timeout",
    "no_compile",
    "no_jit",
    "queue",
)
# These mrjob options do not affect the result of a run.
_IGNORED_VALUE_OPTIONS = """--cleanup --cleanup-on-failure --hadoop-version --label --owner
    --libjars --python-bin --task-python-bin --sh-bin --sort-bin --max-output-files"""
_IGNORED_FLAGS = """--no-conf --bootstrap-mrjob --no-bootstrap-mrjob --check-input-paths
    --no-check-input-paths --read-logs --no-read-logs"""


def create_help_formatter(prog: str) -> argparse.HelpFormatter:
    """Create a formatter with a fixed width.

    Otherwise argparse queries the terminal for each option in every task.
    """
    return argparse.HelpFormatter(prog, width=80)


def _parse_runner_name(name: str) -> str:
    if name not in ("inline", "local"):
        raise argparse.ArgumentTypeError(
            f"mrfast runs jobs on this machine, as inline or local; {name} needs mrjob itself"
        )
    return name


def _create_rejecting_parser(recommendation: str) -> Callable[[str], None]:
    def reject_value(_: str) -> None:
        raise argparse.ArgumentTypeError(f"mrfast does not support this option; {recommendation}")

    return reject_value


class _AssignmentAction(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, *_: Any) -> None:
        name, separator, value = values.partition("=")
        if not separator:
            raise argparse.ArgumentError(self, f"{values!r} is not of the form NAME=VALUE")
        setattr(namespace, self.dest, {**(getattr(namespace, self.dest) or {}), name: value})


def add_standard_options(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    hidden: dict[str, Any] = {"help": argparse.SUPPRESS}
    paths: dict[str, Any] = {"action": "extend", "type": lambda text: text.split(",")}
    add_argument(
        "args", nargs="*", metavar="INPUT", help="Files, directories or patterns. Default: stdin."
    )
    add_argument("-h", "--help", action="help", help="Show this help.")
    add_argument(
        "-r", "--runner", type=_parse_runner_name, help="inline or local; both run on all cores."
    )
    add_argument(
        "-o", "--output-dir", metavar="DIR", help="Write the parts into this new directory."
    )
    add_argument(
        "--cat-output", action=argparse.BooleanOptionalAction, help="Default: only without -o."
    )
    add_argument("--no-output", dest="cat_output", action="store_false", default=None, **hidden)
    add_argument(
        "-D", "--jobconf", action=_AssignmentAction, metavar="NAME=VALUE", help="Set a property."
    )
    add_argument(
        "--cmdenv",
        action=_AssignmentAction,
        metavar="NAME=VALUE",
        help="Set a variable in the tasks.",
    )
    for upload_type in ("files", "dirs", "archives"):
        add_argument(
            f"--{upload_type}",
            dest=f"upload_{upload_type}",
            metavar="PATHS",
            help=f"Ship {upload_type}.",
            **paths,
        )
    add_argument(
        "--py-files", metavar="PATHS", help="Let tasks import from these archives.", **paths
    )
    add_argument("--num-cores", type=int, metavar="N", help="The same as --workers.")
    add_argument("--local-tmp-dir", metavar="DIR", help="The same as --tmp-dir.")
    add_argument("-q", "--quiet", action="store_true", help="Print only errors.")
    add_argument("-v", "--verbose", action="store_true", help="Print all counters too.")
    add_argument(
        "-c", "--conf-path", type=_create_rejecting_parser("pass its settings as options"), **hidden
    )
    add_argument("--setup", type=_create_rejecting_parser("run the command first"), **hidden)
    add_argument(
        "--step-output-dir",
        type=_create_rejecting_parser("run the steps as separate jobs"),
        **hidden,
    )
    for flag in _IGNORED_VALUE_OPTIONS.split():
        add_argument(flag, **hidden)
    add_argument(*_IGNORED_FLAGS.split(), dest="_ignored", action="store_true", **hidden)
    for role in ("mapper", "combiner", "reducer"):
        add_argument(
            f"--{role}", dest=f"run_{role}", action="store_true", help=f"Run only the {role}."
        )
    add_argument(
        "--step-num", type=int, default=0, metavar="N", help="Zero-based step of that phase."
    )
    add_argument(
        "--_shipped", **hidden
    )  # in a task: a JSON map from file argument to cache file name


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    for name in ENGINE_OPTIONS:
        option = OPTION_SPECS[name]
        keywords: dict[str, Any] = {"metavar": option.metavar}
        if option.metavar is None:
            keywords = {"action": "store_true", "default": None}
        try:
            parser.add_argument(
                *get_option_flags(name),
                dest=f"_{name}",
                help=option.help.replace("%", "%%"),
                **keywords,
            )
        except argparse.ArgumentError:  # the script has an option of this name
            parser.set_defaults(**{f"_{name}": None})
