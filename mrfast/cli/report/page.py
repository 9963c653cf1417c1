"""Renders a report as a self-contained HTML page. The element tree escapes all user text."""

from importlib.resources import files
from xml.etree.ElementTree import Element, SubElement, tostring

from mrfast.cli.report.recommendations import list_recommendations
from mrfast.cli.report.tables import Table, build_tables, format_headline
from mrfast.console.formatting import escape_unprintable, format_duration, format_phase, format_size
from mrfast.output.report_file import Report

_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_AXIS_TICK_COUNT = 5


def render_page(report: Report, name: str) -> str:
    html = Element("html", lang="en")
    head = SubElement(html, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(
        head, "meta", {"http-equiv": "Content-Security-Policy", "content": _CONTENT_SECURITY_POLICY}
    )
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add_element(head, "title", f"{name}: mrfast report")
    SubElement(head, "style").text = files(__package__).joinpath("report.css").read_text()

    body = SubElement(html, "body")
    _add_element(body, "h1", name)
    _add_element(body, "p", format_headline(report), "headline")
    main = SubElement(body, "main")
    recommendations = SubElement(_add_section(main, "Recommendations", "wide"), "ul")
    for text in list(list_recommendations(report)) or ["No recommendations."]:
        _add_element(recommendations, "li", text)
    _add_timeline(_add_section(main, "Task timeline", "wide"), report)
    for table in build_tables(report):
        _add_table(_add_section(main, table.title, "wide" if len(table.headers) > 3 else ""), table)
    return f"<!DOCTYPE html>\n{tostring(html, 'unicode', 'html')}\n"


def _add_element(
    parent: Element, tag: str, text: str = "", css_class: str = "", **attributes: str
) -> Element:
    element = SubElement(parent, tag, {"class": css_class} if css_class else {}, **attributes)
    element.text = escape_unprintable(text)
    return element


def _add_section(parent: Element, title: str, css_class: str) -> Element:
    section = _add_element(parent, "section", css_class=css_class)
    _add_element(section, "h2", title)
    return section


def _get_attempt_class(attempt: Report) -> str:
    return str(attempt["phase" if attempt["state"] == "succeeded" else "state"])


def _add_timeline(section: Element, report: Report) -> None:
    legend = _add_element(section, "p", css_class="legend")
    for css_class in dict.fromkeys(map(_get_attempt_class, report["attempts"])):
        _add_element(legend, "i", css_class=css_class).tail = css_class
    chart = _add_element(section, "div", css_class="timeline")
    seconds = report["seconds"]
    lanes = {}
    for worker in sorted({attempt["worker"] for attempt in report["attempts"]}):
        _add_element(chart, "span", f"worker {worker}")
        lanes[worker] = _add_element(chart, "div", css_class="lane")
    for attempt in report["attempts"]:
        start, duration = attempt["start"], attempt["end"] - attempt["start"]
        phase = format_phase(attempt["step"], attempt["phase"], len(report["steps"]) > 1)
        outcome = attempt["reason"] or f"read {format_size(attempt['bytes_read'])}"
        tooltip = (
            f"{phase} task {attempt['task']}, attempt {attempt['attempt']}, {attempt['state']}:"
            f" {outcome}, {format_duration(duration)}"
        )
        _add_element(
            lanes[attempt["worker"]],
            "i",
            css_class=_get_attempt_class(attempt),
            style=f"left:{start / seconds:.3%};width:{duration / seconds:.3%}",
            title=escape_unprintable(tooltip),
        )
    _add_element(chart, "span")
    axis = _add_element(chart, "div", css_class="axis")
    for tick in range(_AXIS_TICK_COUNT):
        _add_element(axis, "span", format_duration(seconds * tick / (_AXIS_TICK_COUNT - 1)))


def _add_table(section: Element, table: Table) -> None:
    element = SubElement(section, "table")
    if table.headers:
        row = SubElement(element, "tr")
        for header in (*table.headers, *([""] if table.bar_lengths else ())):
            _add_element(row, "th", header)
    for index, cells in enumerate(table.rows):
        row = SubElement(element, "tr")
        for cell in cells:
            _add_element(row, "td", cell)
        if table.bar_lengths:
            _add_element(
                _add_element(row, "td", css_class="bar"),
                "i",
                style=f"width:{table.bar_lengths[index]:.1%}",
            )
