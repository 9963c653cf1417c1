"""Observes which environment variables a script reads while it builds its steps."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def record_environment_reads() -> Iterator[set[str]]:
    """Yield a set that collects the names that are looked up in os.environ."""
    names: set[str] = set()
    original_class: Any = type(os.environ)

    class RecordingEnvironment(original_class):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            names.add(name)
            return super().__getitem__(name)

    # Replacing the class of os.environ, instead of the object, also covers `from os import
    # environ`.
    environment = os.environ
    environment.__class__ = RecordingEnvironment
    try:
        yield names
    finally:
        environment.__class__ = original_class
