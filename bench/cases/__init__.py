"""The benchmark cases. Each submodule defines a list `CASES` and is discovered automatically."""

import importlib
import pkgutil

from bench.case import Case


def load_cases() -> list[Case]:
    modules = [
        importlib.import_module(f"{__name__}.{module.name}")
        for module in pkgutil.iter_modules(__path__)
    ]
    return [case for module in modules for case in module.CASES]
