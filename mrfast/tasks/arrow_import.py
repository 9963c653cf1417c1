"""Imports pyarrow without NumPy, which takes 60% of its import time and which no reader needs.

NumPy is an optional dependency of pyarrow, but pyarrow looks for it only once. Its conversions from
and to NumPy then fail for the life of the process, so the process must not run another task.
"""

import importlib
import sys

from mrfast.compiler.analysis.reachability import ReachableCode

# The functions of mrfast whose results can be converted to NumPy arrays and pandas frames.
_RESULT_FUNCTIONS = ("read", "run", "submit")


def import_arrow_without_numpy(*job_objects: object) -> bool:
    """Import pyarrow and return True, unless `job_objects` may call it or NumPy is loaded."""
    if "numpy" in sys.modules or "pyarrow" in sys.modules:
        return False
    reachable = ReachableCode(*job_objects)
    if reachable.may_call_dependencies or not reachable.used_names.isdisjoint(_RESULT_FUNCTIONS):
        return False
    sys.modules["numpy"] = None  # type: ignore[assignment]  # an import now raises ImportError
    try:
        importlib.import_module("pyarrow")
    finally:
        del sys.modules["numpy"]
    return True
