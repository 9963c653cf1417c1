"""The steps of a job."""

from functools import partialmethod
from typing import Any

from mrfast.errors import JobError, UsageError
from mrfast.mrjob.util import cmd_line

ROLES = ("mapper", "combiner", "reducer")
_SUFFIXES = ("", "_init", "_final", "_cmd", "_pre_filter")
METHODS = (*(role + suffix for role in ROLES for suffix in _SUFFIXES), "mapper_raw")

# Placeholders in the arguments of a jar or Spark step.
INPUT = "<input>"
OUTPUT = "<output>"
GENERIC_ARGS = "<generic args>"

STEP_TYPES = ("jar", "spark", "spark_jar", "spark_script", "streaming")


class StepFailedException(JobError):
    """Raised when a job fails under `-r local`."""


class MRStep:
    """Accepts any of METHODS, and `jobconf`. `step[name]` returns that argument, or None."""

    def __init__(self, **kwargs: Any) -> None:
        if unknown_names := kwargs.keys() - {*METHODS, "jobconf"}:
            raise TypeError(f"MRStep() got an unexpected keyword argument {min(unknown_names)!r}")
        if not kwargs.keys() & set(METHODS):
            raise ValueError("MRStep() got no step method; expected a mapper, combiner or reducer")
        self._arguments = {name: value for name, value in kwargs.items() if value}
        conflicts = [("mapper_raw", "mapper"), ("mapper_raw", "mapper_pre_filter")]
        conflicts += [(f"{r}_cmd", name) for r in ROLES for name in METHODS if name.startswith(r)]
        for first, second in conflicts:
            if first != second and self[first] and self[second]:
                raise ValueError(f"a step cannot have both {first} and {second}")

    def __getitem__(self, name: str) -> Any:
        return self._arguments.get(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MRStep) and self._arguments == other._arguments

    def __repr__(self) -> str:
        return (
            f"MRStep({', '.join(f'{name}={value!r}' for name, value in self._arguments.items())})"
        )

    def get_roles(self, step_num: int) -> list[str]:
        """Return the roles that run. Step 0, and any step with a combiner, has a mapper."""
        defined_roles = {name.partition("_")[0] for name in self._arguments}
        if step_num == 0 or "combiner" in defined_roles:
            defined_roles.add("mapper")
        return [role for role in ROLES if role in defined_roles]

    def description(self, step_num: int = 0) -> dict[str, Any]:
        """Return the step as JSON data, in mrjob's format."""
        phases = {role: self._render_phase(role) for role in self.get_roles(step_num)}
        optional = {"input_manifest": bool(self["mapper_raw"]), "jobconf": self["jobconf"]}
        return {"type": "streaming", **phases} | {k: v for k, v in optional.items() if v}

    def _render_phase(self, role: str) -> dict[str, str]:
        if command := self[f"{role}_cmd"]:
            text = command if isinstance(command, str) else cmd_line(command)
            return {"type": "command", "command": text}
        pre_filter = self[f"{role}_pre_filter"]
        return {"type": "script", "pre_filter": pre_filter} if pre_filter else {"type": "script"}

    render_mapper = partialmethod(_render_phase, "mapper")
    render_combiner = partialmethod(_render_phase, "combiner")
    render_reducer = partialmethod(_render_phase, "reducer")


class _ClusterStep:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise UsageError(
            f"a {type(self).__name__} needs Hadoop or Spark; mrfast runs only MRStep steps"
        )


class JarStep(_ClusterStep):
    pass


class SparkStep(_ClusterStep):
    pass


class SparkJarStep(_ClusterStep):
    pass


class SparkScriptStep(_ClusterStep):
    pass
