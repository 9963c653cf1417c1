"""Input and output formats, one module per format, and their lookup by name."""

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mrfast.errors import UsageError
from mrfast.formats.base import InputFormat, OutputFormat

if TYPE_CHECKING:  # the classes that __getattr__ returns, for type checkers and editors
    from mrfast.formats.arrow_input import ArrowInput as ArrowInput
    from mrfast.formats.arrow_output import ArrowOutput as ArrowOutput
    from mrfast.formats.arrow_output import ParquetOutput as ParquetOutput
    from mrfast.formats.csv_input import CsvInput as CsvInput
    from mrfast.formats.jsonl_input import JsonlInput as JsonlInput
    from mrfast.formats.lines import BytesInput as BytesInput
    from mrfast.formats.lines import KeyValueInput as KeyValueInput
    from mrfast.formats.lines import NLinesInput as NLinesInput
    from mrfast.formats.parquet_input import ParquetInput as ParquetInput
    from mrfast.formats.records import DelimitedInput as DelimitedInput
    from mrfast.formats.records import FixedInput as FixedInput
    from mrfast.formats.records import WholeFileInput as WholeFileInput
    from mrfast.formats.sequence_file import SequenceFileInput as SequenceFileInput
    from mrfast.formats.sequence_file import SequenceFileOutput as SequenceFileOutput
    from mrfast.formats.tables import CsvOutput as CsvOutput
    from mrfast.formats.tables import JsonlOutput as JsonlOutput
    from mrfast.formats.tables import SpreadsheetOutput as SpreadsheetOutput
    from mrfast.formats.text import TextInput as TextInput
    from mrfast.formats.text import TextOutput as TextOutput

# The module and the class of each format. A module is imported on first use.
_INPUT_FORMATS = {
    "text": ("text", "TextInput"),
    "bytes": ("lines", "BytesInput"),
    "keyvalue": ("lines", "KeyValueInput"),
    "nlines": ("lines", "NLinesInput"),
    "delimited": ("records", "DelimitedInput"),
    "fixed": ("records", "FixedInput"),
    "whole": ("records", "WholeFileInput"),
    "csv": ("csv_input", "CsvInput"),
    "jsonl": ("jsonl_input", "JsonlInput"),
    "parquet": ("parquet_input", "ParquetInput"),
    "arrow": ("arrow_input", "ArrowInput"),
    "sequencefile": ("sequence_file", "SequenceFileInput"),
}
_OUTPUT_FORMATS = {
    "text": ("text", "TextOutput"),
    "jsonl": ("tables", "JsonlOutput"),
    "csv": ("tables", "CsvOutput"),
    "spreadsheet": ("tables", "SpreadsheetOutput"),
    "parquet": ("arrow_output", "ParquetOutput"),
    "arrow": ("arrow_output", "ArrowOutput"),
    "sequencefile": ("sequence_file", "SequenceFileOutput"),
}


def __getattr__(name: str) -> Any:
    for module, class_name in (*_INPUT_FORMATS.values(), *_OUTPUT_FORMATS.values()):
        if class_name == name:
            return getattr(importlib.import_module(f"{__name__}.{module}"), class_name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def create_input_format(
    name_or_format: object, options: Mapping[str, Any] | None = None
) -> InputFormat:
    """Return a format object unchanged, or create the named format with `options`. None is text."""
    if isinstance(name_or_format, InputFormat):
        if options:
            raise UsageError(
                f"input options ({', '.join(options)}) require a format name, but input_format is"
                f" a {type(name_or_format).__name__} object; pass them to its constructor"
            )
        return name_or_format
    name, options = str(name_or_format or "text").lower(), options or {}
    format_class = _get_format_class(name_or_format, _INPUT_FORMATS, "input")
    code = getattr(format_class.__init__, "__code__", None)
    keywords = code.co_varnames[1 : 1 + code.co_kwonlyargcount] if code else ()
    # raw_keys is internal to the front ends.
    option_names = [option for option in keywords if option != "raw_keys"]
    if unknown := [option for option in options if option not in option_names]:
        expected = f"one of {', '.join(option_names)}" if option_names else "no options"
        raise UsageError(f"the {name} format has no option {unknown[0]!r}; expected {expected}")
    defaults = getattr(format_class.__init__, "__kwdefaults__", None) or {}
    if missing := [option for option in option_names if option not in {*options, *defaults}]:
        raise UsageError(f"the {name} format needs --input-option {missing[0]}=VALUE")
    format: InputFormat = format_class(**options)
    return format


def create_output_format(name_or_format: object) -> OutputFormat:
    """Return a format object unchanged, or create the named format. None is text."""
    if isinstance(name_or_format, OutputFormat):
        return name_or_format
    format: OutputFormat = _get_format_class(name_or_format, _OUTPUT_FORMATS, "output")()
    return format


def _get_format_class(name: object, formats: dict[str, tuple[str, str]], direction: str) -> Any:
    entry = formats.get("text" if name is None else str(name).lower())
    if entry is None:
        raise UsageError(
            f"unknown {direction} format {name!r}; expected one of {', '.join(formats)}"
        )
    return __getattr__(entry[1])
