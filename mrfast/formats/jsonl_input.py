"""JSON Lines input."""

from functools import partial
from typing import Self

from mrfast._native import _core
from mrfast.errors import InputError, RecordError, format_short_repr
from mrfast.formats.compression.codecs import find_codec, get_suffix
from mrfast.formats.input.span_format import SpanFormat
from mrfast.formats.input.spans import Span

# The bytes that are parsed to distinguish a JSON document from JSON Lines with a bad first line.
DOCUMENT_HEAD_BYTES = 64 << 10
_CONVERSION_HINT = "or read each file with --input-format whole and json.loads"


class JsonlInput(SpanFormat):
    """Reads a (byte offset, json.loads(line)) pair for each non-blank line."""

    def create_source(self, span: Span, name: str) -> _core.Source:
        if span.start == span.offset == 0 and _has_json_suffix(name):
            _check_single_line(span, name)
        return _core.JsonLinesSource(
            span, partial(_parse_line, [span] if span.offset == 0 else [], name)
        )

    def get_continuation_format(self, first_chunk: Span, name: str) -> Self:
        # Check now, before the task of a later chunk reports a bad line.
        _check_document(first_chunk, name)
        return self


def _parse_line(unchecked_spans: list[Span], name: str, line: str) -> object:
    """Parse a line that the native parser rejects: NaN, huge integers or invalid JSON."""
    import json

    try:
        # Files joined with `cat` each keep their BOM.
        return json.loads(line.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    if unchecked_spans:
        _check_document(unchecked_spans.pop(), name)
    raise RecordError(f"the line is not one JSON value ({cause}): {format_short_repr(line)}")


def _has_json_suffix(name: str) -> bool:
    stem = name.removesuffix(get_suffix(name)) if find_codec(name) else name
    return stem.lower().endswith(".json")


def _read_head(file: _core.MappedFile) -> str:
    return file.read(0, DOCUMENT_HEAD_BYTES).decode("utf-8-sig", "replace").strip()


def _make_document_error(name: str, is_array: bool) -> InputError:
    if is_array:
        cause = "the input is one JSON array, not JSON Lines; convert it with `jq -c '.[]'`"
    else:
        cause = "the input is pretty-printed JSON, not JSON Lines; convert it with `jq -c .`"
    return InputError(name, f"{cause} {_CONVERSION_HINT}")


def _check_single_line(span: Span, name: str) -> None:
    """Reject a .json file whose only line is an array: that is a document, not one record."""
    file = _core.MappedFile(span)
    if _read_head(file).startswith("["):
        second_line = file.skip_lines(0, 1)
        if not file.read(second_line, second_line + DOCUMENT_HEAD_BYTES).strip():
            raise _make_document_error(name, is_array=True)


def _check_document(span: Span, name: str) -> None:
    """Raise InputError if the file's first JSON value spans several lines."""
    import json

    head = _read_head(_core.MappedFile(span)).replace("\r\n", "\n").replace("\r", "\n")
    if not head.startswith(("[", "{")):
        return
    try:
        is_document = "\n" in head[: json.JSONDecoder().raw_decode(head)[1]]
    except json.JSONDecodeError as error:
        # A truncated first record may continue into the second line, but not beyond it.
        is_document = sum(map(bool, head[: error.pos + 1].split("\n"))) > 3 or head.startswith(
            "[\n"
        )
    except (ValueError, RecursionError):
        return
    if is_document:
        raise _make_document_error(name, is_array=head[0] == "[")
