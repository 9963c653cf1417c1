"""Runs an mrjob script under `mrfast run`."""

import sys
from collections.abc import Sequence
from types import ModuleType

from mrfast.errors import JobError, MrfastError, UsageError, format_user_traceback
from mrfast.job import loader
from mrfast.mrjob._adapter import aliases
from mrfast.mrjob.job import MRJob
from mrfast.process_state import imports, seeds


def run_script(path: str, arguments: Sequence[str]) -> None:
    """Execute `path` as `python` would. If it starts no job, run the MRJob that it defines."""
    aliases.install_aliases()
    sys.argv[:] = path, *arguments
    try:
        code = loader.compile_source(loader.read_source(path), path)
        imports.install_scope(path)
        with seeds.record_seeds():
            module = loader.run_code(code, "__main__")
            if not MRJob._instance_count:
                _find_job_class(module, path).run()
    except MrfastError:
        raise
    except Exception as error:
        error_type = JobError if MRJob._instance_count else UsageError
        raise error_type(f"the script {path} failed:\n{format_user_traceback(error)}") from None


def _find_job_class(module: ModuleType, path: str) -> type[MRJob]:
    classes = {item for item in vars(module).values() if isinstance(item, type)}
    job_classes = {cls for cls in classes if issubclass(cls, MRJob)} - {MRJob}
    job_classes -= {base for cls in job_classes for base in cls.__mro__[1:]}
    if len(job_classes) != 1:
        names = ", ".join(sorted(cls.__name__ for cls in job_classes)) or "none"
        raise UsageError(f"{path} must define one MRJob, or call run() on one; found {names}")
    return job_classes.pop()
