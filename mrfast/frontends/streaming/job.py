"""Builds the logical plan of a Streaming job from its arguments."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from mrfast._native._core import WritableForm
from mrfast.errors import UsageError
from mrfast.formats.base import InputFormat, OutputFormat
from mrfast.formats.compression.hadoop_codecs import HADOOP_CODECS
from mrfast.formats.lines import BytesInput, NLinesInput
from mrfast.formats.records import DelimitedInput
from mrfast.formats.sequence_file import SequenceFileInput, SequenceFileOutput
from mrfast.formats.text import TextOutput
from mrfast.frontends.common.conventions import HadoopConventions
from mrfast.frontends.common.key_fields import parse_key
from mrfast.frontends.common.substitution import expand_references, expand_values
from mrfast.frontends.common.task_environment import (
    CacheFile,
    TaskEnvironment,
    deduplicate_cache_files,
    generate_job_id,
    parse_cache_file,
    to_local_path,
)
from mrfast.frontends.streaming.arguments import Arguments, split_command
from mrfast.frontends.streaming.globs import resolve_glob, split_paths
from mrfast.frontends.streaming.phases import KeyFieldOptions, Program, StreamingPhaseFactory
from mrfast.frontends.streaming.settings import Settings, parse_choice, parse_integer
from mrfast.frontends.streaming.split_policy import HadoopSplitPolicy
from mrfast.job.spec import Step, check_reducers
from mrfast.planner.logical_plan import ExternalOperator, LogicalPlan, Node, Source
from mrfast.storage import get_file_system

# The block size of Hadoop's local file system.
LOCAL_BLOCK_SIZE = 32 << 20
# Each task links the entries of the current directory, unless there are more than this many.
MAX_LINKED_ENTRIES = 1000

_JAVA_CLASS = re.compile(r"([a-z]\w*\.){2,}[A-Z][\w$]*")
_INPUT_FORMATS = (
    "TextInputFormat",
    "KeyValueTextInputFormat",
    "NLineInputFormat",
    "SequenceFileInputFormat",
    "SequenceFileAsTextInputFormat",
)


class StreamingJob(NamedTuple):
    plan: LogicalPlan
    inputs: Sequence[str | os.PathLike[str]]
    output: str
    options: dict[str, Any]  # the keyword arguments of mrfast.run
    ignored_names: list[str]  # the names of the ignored tuning properties and options


def create_streaming_job(arguments: Arguments) -> StreamingJob:
    properties = arguments.properties
    patterns = [
        to_local_path(pattern)
        for paths in arguments.get_values("input")
        for pattern in split_paths(expand_references(paths, properties))
    ]
    output = arguments.get_value("output")
    if not patterns or output is None:
        raise UsageError("both -input and -output are required")
    output = expand_references(output, properties)
    settings = Settings(expand_values(properties, properties))
    reducers = _get_reducer_count(arguments, settings)
    is_aggregate = reducers > 0 and (arguments.get_value("reducer") or "").lower() == "aggregate"
    input_class = parse_choice(
        "-inputformat",
        arguments.get_value("inputformat") or "TextInputFormat",
        _map_to_self(_INPUT_FORMATS),
    )
    programs = _create_programs(arguments, settings, input_class, reducers, is_aggregate)
    input_format = _create_input_format(input_class, settings, "mapper" in programs)
    output_format, separator = _create_output_format(arguments, settings, input_class, programs)
    comparator = _get_comparator(settings)
    if is_aggregate and comparator:
        raise UsageError("-reducer aggregate does not work with a comparator")
    key_separator = settings.get_separator(
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
    )
    is_exit_status_checked = settings.get_boolean("stream.non.zero.exit.is.failure", True)
    phase_factory = StreamingPhaseFactory(
        environment=_create_environment(arguments, programs, patterns, output, reducers),
        programs=programs,
        has_shuffle=reducers > 0,
        is_aggregate=is_aggregate,
        reads_lines=isinstance(input_format, BytesInput),
        key_separator=key_separator[:1] if input_class == "KeyValueTextInputFormat" else None,
        output_separator=separator,
        comparator=comparator,
        partitioner=_get_partitioner(arguments, settings),
        allowed_statuses=range(1) if is_exit_status_checked else range(-256, 256),
        reporter_prefix=settings.get_text("stream.stderr.reporter.prefix") or "reporter:",
    )
    operator = ExternalOperator(
        phase_factory, has_shuffle=reducers > 0, has_combiner="combiner" in programs
    )
    split_policy = _create_split_policy(settings, has_shuffle=reducers > 0)
    node = Node((Source(),), Step(reducers=reducers or None), operator, split_policy)
    options = {"task_timeout": settings.get_integer("mapreduce.task.timeout", 600_000) / 1000}
    settings.get_text("mapreduce.job.name")  # marks the property as read; only the programs use it
    ignored_options = ("libjars", "tokenCacheFile", "mapdebug", "reducedebug", "background")
    return StreamingJob(
        LogicalPlan((node,), input_format, output_format, conventions=HadoopConventions),
        [path for pattern in patterns for path in resolve_glob(pattern)],
        to_local_path(output),
        options,
        [
            *settings.list_ignored_properties(),
            *(f"-{name}" for name in ignored_options if arguments.has_option(name)),
        ],
    )


def _map_to_self(names: tuple[str, ...]) -> dict[str, str]:
    return dict(zip(names, names, strict=True))


def _get_reducer_count(arguments: Arguments, settings: Settings) -> int:
    count = settings.get_integer("mapreduce.job.reduces", 1)
    if (option_value := arguments.get_value("numReduceTasks")) is not None:
        count = parse_integer("-numReduceTasks", option_value)
    return 0 if count == 0 or arguments.get_value("reducer") == "NONE" else check_reducers(count)


def _create_programs(
    arguments: Arguments, settings: Settings, input_class: str, reducers: int, is_aggregate: bool
) -> dict[str, Program]:
    def create_template(side: str) -> Program:
        settings.get_choice(f"stream.{side}.input", {"text": None}, None)
        settings.get_choice(f"stream.{side}.output", {"text": None}, None)
        return Program(
            (),
            settings.get_separator(f"stream.{side}.input.field.separator", may_be_empty=True),
            settings.get_separator(f"stream.{side}.output.field.separator"),
            settings.get_integer(f"stream.num.{side}.output.key.fields", 1),
        )

    mapper, reducer = create_template("map"), create_template("reduce")
    if settings.get_boolean("stream.map.input.ignoreKey", input_class == "TextInputFormat"):
        mapper = mapper._replace(input_separator=None)
    # Hadoop splits a combiner's lines like a reducer's, and assumes that the keys are unchanged.
    combiner = reducer
    if reducer.output_separator == mapper.output_separator:
        combiner = reducer._replace(key_field_count=mapper.key_field_count)
    templates = {"mapper": mapper}
    if reducers and not is_aggregate:
        templates |= {"combiner": combiner, "reducer": reducer}
    return {
        role: template._replace(argv=argv)
        for role, template in templates.items()
        if (argv := _parse_command(role, arguments.get_value(role)))
    }


def _parse_command(role: str, command: str | None) -> tuple[str, ...]:
    if command is None:
        return ()
    if _JAVA_CLASS.fullmatch(command):
        identity = "IdentityMapper" if role == "mapper" else "IdentityReducer"
        return parse_choice(f"-{role}", command, {identity: ()})
    if not (argv := tuple(split_command(command))):
        raise UsageError(f"-{role} is empty")
    return argv


def _create_input_format(input_class: str, settings: Settings, has_mapper: bool) -> InputFormat:
    lines = settings.get_integer("mapreduce.input.lineinputformat.linespermap", 1, 1)
    delimiter = settings.get_text("textinputformat.record.delimiter")
    if input_class == "NLineInputFormat":
        return NLinesInput(lines=lines)
    if input_class.startswith("SequenceFile"):
        input_format = SequenceFileInput()
        if input_class == "SequenceFileAsTextInputFormat":
            input_format.writable_form = WritableForm.JAVA_TEXT
        elif has_mapper:
            input_format.writable_form = WritableForm.STREAMING
        return input_format
    if delimiter and input_class == "TextInputFormat":
        return DelimitedInput(delimiter=os.fsencode(delimiter), binary=True)
    return BytesInput()


def _create_output_format(
    arguments: Arguments, settings: Settings, input_class: str, programs: dict[str, Program]
) -> tuple[OutputFormat, bytes | None]:
    """Return the format, and the separator of text output (None for a tab)."""
    for name in ("job.output.key", "job.output.value", "map.output.key", "map.output.value"):
        # These properties only declare the types that the pairs already have.
        settings.get_choice(f"mapreduce.{name}.class", _map_to_self(("Text", "LongWritable")), "")
    prefix = "mapreduce.output.fileoutputformat.compress"
    compresses = settings.get_boolean(prefix, False)
    codec = settings.get_choice(f"{prefix}.codec", HADOOP_CODECS, HADOOP_CODECS["DefaultCodec"])
    compression_type = settings.get_choice(
        f"{prefix}.type", _map_to_self(("NONE", "RECORD", "BLOCK")), "RECORD"
    )
    separator = settings.get_separator(
        "mapreduce.output.textoutputformat.separator", may_be_empty=True
    )
    choices = {"TextOutputFormat": False, "SequenceFileOutputFormat": True}
    if parse_choice(
        "-outputformat", arguments.get_value("outputformat") or "TextOutputFormat", choices
    ):
        key = "Text"
        if not programs.keys() & {"mapper", "reducer"} and input_class != "KeyValueTextInputFormat":
            key = "Text" if input_class == "SequenceFileAsTextInputFormat" else "LongWritable"
        codec_name = codec.name if compresses and compression_type != "NONE" else None
        keeps_types = input_class == "SequenceFileInputFormat" and not programs
        types = {} if keeps_types else {"key": key, "value": "Text"}
        return SequenceFileOutput(
            codec=codec_name, blocks=compression_type == "BLOCK", **types
        ), None
    if compresses and codec.name == "lz4":  # mrfast's .lz4 files use the LZ4 frame format
        raise UsageError(f"{codec.java_name} is supported only with SequenceFileOutputFormat")
    output_format = TextOutput().with_compression(codec.name) if compresses else TextOutput()
    return output_format, None if separator == b"\t" else separator


def _create_field_options(settings: Settings, keys: tuple[Any, ...]) -> KeyFieldOptions:
    separator = settings.get_separator("mapreduce.map.output.key.field.separator")
    if len(separator) != 1:
        raise UsageError("mapreduce.map.output.key.field.separator must be a single byte")
    return KeyFieldOptions(keys, separator)


def _get_comparator(settings: Settings) -> KeyFieldOptions | None:
    keys = settings.get_key_fields("mapreduce.partition.keycomparator.options")
    choices = {"KeyFieldBasedComparator": True, "Text$Comparator": False}
    uses_key_fields = settings.get_choice(
        "mapreduce.job.output.key.comparator.class", choices, False
    )
    return _create_field_options(settings, keys) if uses_key_fields and keys else None


def _get_partitioner(arguments: Arguments, settings: Settings) -> KeyFieldOptions | None:
    keys = settings.get_key_fields("mapreduce.partition.keypartitioner.options")
    if count := settings.get_integer("num.key.fields.for.partition", 0):
        keys = (parse_key(f"1,{count}"),)
    choices = {"HashPartitioner": False, "KeyFieldBasedPartitioner": True}
    uses_key_fields = settings.get_choice("mapred.partitioner.class", choices, False)
    if (option_value := arguments.get_value("partitioner")) is not None:
        uses_key_fields = parse_choice("-partitioner", option_value, choices)
    return _create_field_options(settings, keys) if uses_key_fields else None


def _create_split_policy(settings: Settings, *, has_shuffle: bool) -> HadoopSplitPolicy:
    return HadoopSplitPolicy(
        max(1, settings.get_integer("mapreduce.job.maps", 1)),
        settings.get_integer("mapreduce.input.fileinputformat.split.minsize", 1),
        settings.get_integer("fs.local.block.size", LOCAL_BLOCK_SIZE, 1),
        has_shuffle=has_shuffle,
    )


def _create_environment(
    arguments: Arguments,
    programs: dict[str, Program],
    inputs: list[str],
    output: str,
    reducer_count: int,
) -> TaskEnvironment:
    cache_files = deduplicate_cache_files(_iter_cache_files(arguments))
    names = {cache_file.name for cache_file in cache_files}
    words = {os.path.normpath(word) for program in programs.values() for word in program.argv}
    # Hadoop makes a relative program executable. mrfast changes the mode of a cached copy.
    for program in {os.path.normpath(item.argv[0]) for item in programs.values()} - names:
        if "/" not in program and os.path.isfile(program) and not os.access(program, os.X_OK):
            cache_files += (parse_cache_file(program),)
    # Hadoop's local runner starts programs in the current directory, with all its files.
    with os.scandir() as entries:
        entry_names = [entry.name for entry in islice(entries, MAX_LINKED_ENTRIES + 1)]
    argument_paths = [
        component
        for word in words
        if (component := word.split("/")[0]) and os.path.exists(component)
    ]
    linked_names = {
        *argument_paths,
        *(entry_names if len(entry_names) <= MAX_LINKED_ENTRIES else ()),
    } - {os.curdir, os.pardir}
    properties = {
        "mapreduce.job.name": "streamjob",
        **arguments.properties,
        "mapreduce.job.reduces": str(reducer_count),
        "mapreduce.input.fileinputformat.inputdir": ",".join(map(_to_uri, inputs)),
        "mapreduce.output.fileoutputformat.outputdir": _to_uri(to_local_path(output)),
    }
    variables = dict(arguments.get_assignments("cmdenv"))
    links = tuple(map(os.path.abspath, sorted(linked_names)))
    return TaskEnvironment(
        generate_job_id(), cache_files, properties, variables, True, links, expands_references=True
    )


def _to_uri(path: str) -> str:
    return get_file_system(path).to_uri(path)


def _iter_cache_files(arguments: Arguments) -> Iterator[CacheFile]:
    yield from map(parse_cache_file, arguments.get_values("file"))
    for names, is_archive in (
        (("files", "cacheFile"), False),
        (("archives", "cacheArchive"), True),
    ):
        for specs in arguments.get_values(*names):
            yield from (
                parse_cache_file(spec, is_archive=is_archive) for spec in specs.split(",") if spec
            )
