"""Converts every form in which a user can declare a job to a JobSpec."""

import re
from collections.abc import Callable, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from mrfast.errors import UsageError
from mrfast.job.validation import check_signature, check_spelling
from mrfast.process_state.inherited import InheritedState

# Partition numbers take two bytes in the shuffle, and each partition is a process and a file.
MAX_REDUCERS = 10_000
# Each task has a file and a buffer for each named output.
MAX_NAMED_OUTPUTS = 100
MAIN_OUTPUT = "main"

Function = Callable[..., Any]
FUNCTION_NAMES = (
    "mapper",
    "batch_mapper",
    "combiner",
    "reducer",
    "mapper_init",
    "mapper_final",
    "reducer_init",
    "reducer_final",
    "partitioner",
)
_STEP_NAMES = (*FUNCTION_NAMES, "reducers", "sort_values")
JOB_ATTRIBUTES = (*_STEP_NAMES, "input_format", "output_format", "inputs", "named_outputs", "steps")
# The settings that are checked for misspelling: each affects the result and has a distinctive name.
_SETTINGS = ("sort_values", "input_format", "output_format")
# The attributes that a named input may override.
_INPUT_NAMES = ("mapper", "batch_mapper", "mapper_init", "mapper_final", "input_format")


class Job:
    """A MapReduce job: pass its names as keywords, or define them in a subclass.

    mapper(key, value), combiner(key, values) and reducer(key, values) yield pairs. mapper_init,
    mapper_final, reducer_init and reducer_final run once per task and may yield too. The other
    names are batch_mapper(batch), partitioner(key, n), reducers, sort_values, input_format,
    output_format, inputs, named_outputs and steps.
    """

    def __init__(self, **names: Any) -> None:
        for name, value in names.items():
            if name not in JOB_ATTRIBUTES:
                raise UsageError(
                    f"a job has no {name!r}; its names are {', '.join(JOB_ATTRIBUTES)}"
                )
            setattr(self, name, value)


class NamedInput(NamedTuple):
    name: str
    format: Any
    functions: dict[str, Function | None]  # the mappers and their hooks, which override the step's


class Step(NamedTuple):
    """One map, shuffle and reduce. Each task has its own copy of the functions' state."""

    mapper: Function | None = None
    combiner: Function | None = None
    reducer: Function | None = None
    mapper_init: Function | None = None
    mapper_final: Function | None = None
    reducer_init: Function | None = None
    reducer_final: Function | None = None
    partitioner: Function | None = None
    reducers: int | None = None
    sort_values: bool = False
    batch_mapper: Function | None = None
    inputs: tuple[NamedInput, ...] = ()

    def select_input(self, name: str | None) -> "Step":
        """Return this step with the mappers and hooks of the input `name`."""
        overrides: dict[str, Any] = next(
            (item.functions for item in self.inputs if item.name == name), {}
        )
        return self._replace(**overrides)

    @property
    def map_functions(self) -> tuple[Function | None, ...]:
        """The functions that a map task calls, other than the combiner."""
        return self.mapper_init, self.mapper, self.batch_mapper, self.mapper_final, self.partitioner

    @property
    def has_shuffle(self) -> bool:
        return bool(self.reducer or self.reducer_init or self.reducer_final or self.reducers)


class JobSpec(NamedTuple):
    """A validated job. A format is a name, a format object or None."""

    steps: tuple[Step, ...]
    input_format: Any = None
    output_format: Any = None
    named_outputs: Mapping[str, Any] = {}  # the format of each named output
    inherited: InheritedState | None = None  # set if the job came from a job file


def check_reducers(count: object) -> int:
    if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= MAX_REDUCERS:
        raise UsageError(f"reducers must be an integer from 1 to {MAX_REDUCERS}, not {count!r}")
    return count


def get_job_attributes(job: object) -> dict[str, Any]:
    names = {
        name: value for name in JOB_ATTRIBUTES if (value := getattr(job, name, None)) is not None
    }
    if isinstance(job, ModuleType) and not isinstance(names.get("inputs"), Mapping):
        names.pop("inputs", None)  # an unrelated variable of the script
    return names


def check_names(job: object, namespace: Mapping[str, object], code: list[CodeType]) -> None:
    """Reject a misspelled name in `namespace`, which belongs to the job's file or class."""
    present = get_job_attributes(job)
    if "steps" not in present:
        functions = [name for name, item in namespace.items() if isinstance(item, FunctionType)]
        check_spelling(functions, FUNCTION_NAMES, present, code)
        check_spelling(namespace, _SETTINGS, present, code)


def _check_members(job: Job) -> None:
    members = [member for cls in type(job).__mro__[:-1] for member in vars(cls).items()]
    unwrapped = [getattr(item, "__wrapped__", getattr(item, "fget", item)) for _, item in members]
    code = [item.__code__ for item in unwrapped if isinstance(item, FunctionType)]
    check_names(job, dict(members), code)


def create_job_spec(job: object) -> JobSpec:
    """Return the JobSpec of `job`.

    `job` is a Job, a subclass of Job, or any object or module that has a job's attributes.
    """
    if isinstance(job, JobSpec):
        return job
    if isinstance(job, type):
        job = job()
    names = get_job_attributes(job)
    if not names and not isinstance(job, Job):
        raise UsageError(f"{job!r} is not a job; pass mrfast.Job(mapper=..., reducer=...)")
    if isinstance(job, Job):
        _check_members(job)
    formats = names.pop("input_format", None), names.pop("output_format", None)
    named_outputs = _parse_named_outputs(names.pop("named_outputs", ()))
    if "steps" not in names:
        return JobSpec((_create_step(names),), *formats, named_outputs=named_outputs)

    step_jobs = names["steps"]() if callable(names["steps"]) else names["steps"]
    if not isinstance(step_jobs, list | tuple) or not step_jobs:
        raise UsageError(f"steps must be a list of one or more jobs, not {step_jobs!r}")
    specs = [create_job_spec(step_job) for step_job in step_jobs]
    if "inputs" in names or any(spec.steps[0].inputs for spec in specs[1:]):
        raise UsageError("a later step declares inputs; only the first step may have named inputs")
    return JobSpec(
        tuple(step for spec in specs for step in spec.steps),
        formats[0] or specs[0].input_format,
        formats[1] or specs[-1].output_format,
        named_outputs={
            name: format for spec in specs for name, format in spec.named_outputs.items()
        }
        | named_outputs,
    )


def _parse_named_outputs(declared: Any) -> dict[str, Any]:
    if not isinstance(declared, Mapping | list | tuple) or len(declared) > MAX_NAMED_OUTPUTS:
        raise UsageError(
            f"named_outputs must be a list of up to {MAX_NAMED_OUTPUTS} names, or a dict of their"
            " formats"
        )
    for name in declared:
        # Each name becomes a directory, and readers skip those that start with _ or a dot.
        if not isinstance(name, str) or not re.fullmatch(r"[^\W_][\w.=-]{0,59}", name):
            raise UsageError(
                f"{name!r} cannot name an output; use up to 60 letters and digits, with _.=- inside"
            )
        if name == MAIN_OUTPUT:
            raise UsageError(f"{name!r} is reserved for the main output; rename the named output")
    return dict(declared) if isinstance(declared, Mapping) else dict.fromkeys(declared)


def _create_step(names: dict[str, Any]) -> Step:
    for name in FUNCTION_NAMES:
        if name in names and not callable(names[name]):
            raise UsageError(f"{name} must be a function, not {names[name]!r}")
        check_signature(name, names.get(name))
    if "mapper" in names and "batch_mapper" in names:
        raise UsageError("the job has both a mapper and a batch_mapper; expected at most one")
    if "inputs" in names:
        names["inputs"] = _parse_named_inputs(names["inputs"], names)
    if "reducers" in names:
        check_reducers(names["reducers"])
    return Step(**names)._replace(sort_values=bool(names.get("sort_values")))


def _parse_named_inputs(inputs: object, step_names: Mapping[str, Any]) -> tuple[NamedInput, ...]:
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise UsageError(f"inputs must be a dict from names to mappers or jobs, not {inputs!r}")
    defaults = {name: step_names.get(name) for name in _INPUT_NAMES if name in FUNCTION_NAMES}
    return tuple(
        _parse_named_input(name, declaration, defaults) for name, declaration in inputs.items()
    )


def _parse_named_input(name: str, declaration: object, defaults: dict[str, Any]) -> NamedInput:
    names: dict[str, Any] = (
        get_job_attributes(declaration) if isinstance(declaration, Job) else {"mapper": declaration}
    )
    if unsupported := [attribute for attribute in names if attribute not in _INPUT_NAMES]:
        raise UsageError(
            f"the input {name} sets {unsupported[0]}, which a named input cannot override"
        )
    format = names.pop("input_format", None)
    step = _create_step(names)
    if step.mapper or step.batch_mapper:
        names.update(mapper=step.mapper, batch_mapper=step.batch_mapper)
    return NamedInput(name, format, defaults | names)
