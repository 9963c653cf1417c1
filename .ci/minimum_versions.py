"""Prints the dependencies that users install, each pinned to its declared minimum."""

import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads(Path("pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]

for requirement in (*PROJECT["dependencies"], *EXTRAS["remote"], *EXTRAS["cluster"]):
    specifier, separator, marker = requirement.partition(";")
    if ">=" not in specifier:
        sys.exit(f"pyproject.toml: the dependency {specifier!r} declares no minimum version")
    print(specifier.replace(">=", "==") + separator + marker)
