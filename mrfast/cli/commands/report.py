"""mrfast report"""

import os
import textwrap
from collections.abc import Iterator

import click

from mrfast.cli.base import Command
from mrfast.cli.report.page import render_page
from mrfast.cli.report.recommendations import list_recommendations
from mrfast.cli.report.tables import Table, build_tables, format_headline
from mrfast.console.formatting import escape_unprintable
from mrfast.errors import UsageError
from mrfast.options import parse_location
from mrfast.output import report_file as reports
from mrfast.storage import resolve_output

LINE_WIDTH = 100
# This limit keeps one long key from shifting the numeric columns of all rows off the screen.
MAX_COLUMN_WIDTH = 48


@click.command("report", cls=Command)
@click.argument("output", metavar="OUT")
@click.option(
    "--html",
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Write one self-contained page to FILE, or to stdout.",
)
def run_command(output: str, html: str | None) -> None:
    """Show a finished job's statistics and recommendations.

    OUT is the job's output directory, as specified with -o.
    """
    if "://" in output:
        output = parse_location(output)
    report = reports.read_report(output if output.endswith(".json") else resolve_output(output))
    if report.get("version") != reports.VERSION:
        raise UsageError(
            f"the report of {output} has version {report.get('version')!r}; expected"
            f" version {reports.VERSION}"
        )
    name = os.path.basename(os.path.abspath(output))
    try:
        text = (
            "".join(map("{}\n".format, _format_lines(report)))
            if html is None
            else render_page(report, name)
        )
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(f"the report of {output} is corrupt: {error!r}") from None
    if html in (None, "-"):
        click.echo(text.encode(), nl=False)
    else:
        _save_page(text, html)


def _save_page(text: str, path: str) -> None:
    # Overwrite only HTML files, so that a wrong path such as `--html OUT/part-00000` loses no data.
    if os.path.isfile(path) and not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"cannot overwrite {path}: it exists and is not an .html file")
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _format_lines(report: reports.Report) -> Iterator[str]:
    yield format_headline(report)
    if recommendations := list(list_recommendations(report)):
        yield "\nRecommendations"
        for text in map(escape_unprintable, recommendations):
            yield textwrap.fill(text, LINE_WIDTH, initial_indent="  - ", subsequent_indent="    ")
    for table in build_tables(report):
        yield f"\n{table.title}"
        yield from _format_table(table)


def _format_table(table: Table) -> Iterator[str]:
    rows = [list(map(escape_unprintable, row)) for row in (table.headers, *table.rows) if row]
    widths = [min(MAX_COLUMN_WIDTH, max(map(len, column))) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join(("", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])))
