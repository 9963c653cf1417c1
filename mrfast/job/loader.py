"""Executes a job file and finds the job that it defines."""

import gc
import os
import re
import sys
from contextlib import nullcontext
from types import CodeType, ModuleType

from mrfast.errors import UsageError, format_user_traceback
from mrfast.job.spec import (
    FUNCTION_NAMES,
    Job,
    JobSpec,
    check_names,
    create_job_spec,
    get_job_attributes,
)
from mrfast.process_state import imports, seeds
from mrfast.process_state.inherited import InheritedState

# No other process can import these modules, so their functions are pickled by value.
MODULE_PREFIX = "_mrfast_job_"
# A larger file is assumed to be an input that was passed as the job, and is not read completely.
MAX_JOB_FILE_BYTES = 16 << 20
_ARGUMENT_ORDER_HINT = "the job's Python file comes first, and then its inputs"


def load_job(path: str | os.PathLike[str], *, is_only_job: bool = False) -> JobSpec:
    """Load the job in the file `path`.

    With `is_only_job`, the job's modules and sys.path entries stay in this process.
    """
    name = os.fspath(path)
    if is_mrjob_script(name):
        raise UsageError(f"{name} is an mrjob script; start it with `mrfast run` or make_runner()")
    source = read_source(name)
    # Results may refer to the module's classes, so sys.modules keeps one entry per file version.
    version = hash((os.path.abspath(name), source)) % 2**64
    module_name = f"{MODULE_PREFIX}{version:x}"
    if linecache := sys.modules.get(
        "linecache"
    ):  # the compiler reads source code through linecache
        linecache.checkcache()
    if is_only_job:
        gc.freeze()  # the search for the job's open files skips frozen objects
    activation = (
        nullcontext(imports.install_scope(name))
        if is_only_job
        else imports.load_in_scope(name, module_name)
    )
    with activation as scope, seeds.record_seeds() as recorder:
        try:
            spec = _execute_job_file(name, source, module_name)
        finally:
            # A module that seeds a generator must run again to seed it for the next job.
            if any(caller != module_name for caller in recorder.list_seeding_modules()):
                scope.is_reusable = False
        return spec._replace(inherited=InheritedState(scope, recorder.get_seeded_states()))


def _execute_job_file(name: str, source: bytes, module_name: str) -> JobSpec:
    try:
        code = compile_source(source, name)
        module = run_code(code, module_name)
    except (Exception, SystemExit) as error:
        raise _create_load_error(name, error) from error
    try:
        if (job := _find_job(module)) is module:
            check_names(
                job,
                {global_name: vars(module).get(global_name) for global_name in code.co_names},
                [code],
            )
        return create_job_spec(job)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None
    except Exception as error:
        raise _create_load_error(name, error) from error


def read_source(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            source = file.read(MAX_JOB_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read the job file {path}: {error.strerror}") from None
    if len(source) > MAX_JOB_FILE_BYTES:
        raise UsageError(
            f"the job file {path} is over {MAX_JOB_FILE_BYTES >> 20} MiB; {_ARGUMENT_ORDER_HINT}"
        )
    return source


def compile_source(source: bytes, path: str) -> CodeType:
    return compile(source, os.path.abspath(path), "exec", dont_inherit=True)


def run_code(code: CodeType, name: str) -> ModuleType:
    """Run a file's code as a fresh module, in the active import scope."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = code.co_filename
    exec(code, vars(module))
    return module


def is_mrjob_script(path: str) -> bool:
    """Whether the file defines or starts an MRJob. The file is not executed."""
    source = read_source(path) if os.path.isfile(path) else b""
    starts_job = b".run()" in source or b".make_runner()" in source
    return (starts_job or b"MRJob" in source) and _imports_mrjob(os.path.realpath(path), set())


def _imports_mrjob(path: str, visited: set[str]) -> bool:
    """Whether `path` imports mrjob, directly or through its sibling modules."""
    if path in visited or not os.path.isfile(path):
        return False
    visited.add(path)
    pattern = rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*(?:from|import) +([\w.]+)"
    for name in map(bytes.decode, re.findall(pattern, read_source(path))):
        if name.removeprefix("mrfast.").partition(".")[0] == "mrjob":
            return True
        if _imports_mrjob(os.path.join(os.path.dirname(path), *name.split(".")) + ".py", visited):
            return True
    return False


def _create_load_error(path: str, error: BaseException) -> UsageError:
    hint = "" if path.endswith(".py") else f"\nHint: {_ARGUMENT_ORDER_HINT}."
    if isinstance(error, SystemExit):
        hint = "\nHint: give a job arguments with --param; they are in mrfast.task().params."
    return UsageError(f"the job file {path} failed to load:\n{format_user_traceback(error)}{hint}")


def _find_job(module: ModuleType) -> object:
    if get_job_attributes(module).keys() & {*FUNCTION_NAMES, "steps", "reducers", "inputs"}:
        return module
    candidates = {
        name: item
        for name, item in vars(module).items()
        if isinstance(item, Job) or (isinstance(item, type) and issubclass(item, Job))
        if item is not Job
    }
    if "job" in candidates:
        return candidates["job"]
    # Prefer a local job to an imported one, a pipeline to its steps, and a class to its bases.
    local_jobs = {
        name: job
        for name, job in candidates.items()
        if job.__module__ in (module.__name__, Job.__module__)
    }
    candidates = local_jobs or candidates
    candidates = {
        name: job for name, job in candidates.items() if hasattr(job, "steps")
    } or candidates
    bases = {
        base
        for job in candidates.values()
        for base in (job.__mro__[1:] if isinstance(job, type) else type(job).__mro__)
    }
    candidates = {name: job for name, job in candidates.items() if job not in bases}
    if not candidates:
        raise UsageError(
            "the file defines no job; define mapper or reducer, or a subclass of mrfast.Job"
        )
    if len(candidates) > 1:
        raise UsageError(
            f"the file defines several jobs ({', '.join(candidates)}); select one with `job = ...`"
        )
    return next(iter(candidates.values()))
