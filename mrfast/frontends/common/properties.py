"""The names of Hadoop's properties, which mrjob's `jobconf` uses too."""

import re
from collections.abc import Mapping
from functools import cache

# Maps each current name, without its "mapreduce." prefix, to the deprecated name of the property.
_RENAMED = {
    "input.fileinputformat.input.dir.recursive": "mapred.input.dir.recursive",
    "input.fileinputformat.inputdir": "mapred.input.dir",
    "input.fileinputformat.split.maxsize": "mapred.max.split.size",
    "input.fileinputformat.split.minsize": "mapred.min.split.size",
    "input.keyvaluelinerecordreader.key.value.separator": "key.value.separator.in.input.line",
    "input.lineinputformat.linespermap": "mapred.line.input.format.linespermap",
    "input.linerecordreader.line.maxlength": "mapred.linerecordreader.maxlength",
    "job.cache.archives": "mapred.cache.archives",
    "job.cache.files": "mapred.cache.files",
    "job.id": "mapred.job.id",
    "job.local.dir": "job.local.dir",
    "job.maps": "mapred.map.tasks",
    "job.name": "mapred.job.name",
    "job.output.group.comparator.class": "mapred.output.value.groupfn.class",
    "job.output.key.class": "mapred.output.key.class",
    "job.output.key.comparator.class": "mapred.output.key.comparator.class",
    "job.output.value.class": "mapred.output.value.class",
    "job.queuename": "mapred.job.queue.name",
    "job.reduces": "mapred.reduce.tasks",
    "map.failures.maxpercent": "mapred.max.map.failures.percent",
    "map.input.file": "map.input.file",
    "map.input.length": "map.input.length",
    "map.input.start": "map.input.start",
    "map.maxattempts": "mapred.map.max.attempts",
    "map.output.compress": "mapred.compress.map.output",
    "map.output.key.class": "mapred.mapoutput.key.class",
    "map.output.key.field.separator": "map.output.key.field.separator",
    "map.output.value.class": "mapred.mapoutput.value.class",
    "map.skip.maxrecords": "mapred.skip.map.max.skip.records",
    "map.sort.spill.percent": "io.sort.spill.percent",
    "output.fileoutputformat.compress": "mapred.output.compress",
    "output.fileoutputformat.compress.codec": "mapred.output.compression.codec",
    "output.fileoutputformat.compress.type": "mapred.output.compression.type",
    "output.fileoutputformat.outputdir": "mapred.output.dir",
    "output.textoutputformat.separator": "mapred.textoutputformat.separator",
    "partition.keycomparator.options": "mapred.text.key.comparator.options",
    "partition.keypartitioner.options": "mapred.text.key.partitioner.options",
    "reduce.failures.maxpercent": "mapred.max.reduce.failures.percent",
    "reduce.maxattempts": "mapred.reduce.max.attempts",
    "reduce.skip.maxgroups": "mapred.skip.reduce.max.skip.groups",
    "task.attempt.id": "mapred.task.id",
    "task.id": "mapred.tip.id",
    "task.io.sort.factor": "io.sort.factor",
    "task.io.sort.mb": "io.sort.mb",
    "task.ismap": "mapred.task.is.map",
    "task.output.dir": "mapred.work.output.dir",
    "task.partition": "mapred.task.partition",
    "task.timeout": "mapred.task.timeout",
}
_DEPRECATED_NAMES = {f"mapreduce.{new}": old for new, old in _RENAMED.items()}
_CURRENT_NAMES = {old: new for new, old in _DEPRECATED_NAMES.items()}


def get_current_name(name: str) -> str:
    return _CURRENT_NAMES.get(name, name)


def get_all_names(name: str) -> list[str]:
    """Return `name`, followed by the property's other name if there is one."""
    other = _DEPRECATED_NAMES.get(name) or _CURRENT_NAMES.get(name)
    return [name, other] if other else [name]


@cache  # a script may look up a property for every record
def to_variable_name(name: str) -> str:
    return re.sub("[^0-9A-Za-z]", "_", name)


def to_environment(properties: Mapping[str, str]) -> dict[str, str]:
    return {
        to_variable_name(alias): value
        for name, value in properties.items()
        for alias in get_all_names(name)
    }
