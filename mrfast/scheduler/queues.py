"""The scheduler's queues, and the TOML file that describes them."""

import math
import re
import tomllib
from collections.abc import Callable
from typing import Any, NamedTuple

from mrfast.errors import UsageError
from mrfast.units import parse_integer

DEFAULT_QUEUE_NAME = "default"


class Queue(NamedTuple):
    name: str
    weight: float = 1
    guarantee: float = 0  # in slots; a percentage can yield a fraction
    maximum: float = math.inf
    max_jobs: float = math.inf


def read_queues(path: str, slots: int) -> list[Queue]:
    """Parse the TOML file `path`, which has one `[queues.NAME]` table per queue."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return _parse_queues(tomllib.loads(file.read()), slots)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, which TOML requires") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None


def _parse_queues(document: dict[str, Any], slots: int) -> list[Queue]:
    tables = document.get("queues")
    if unknown_keys := document.keys() - {"queues"}:
        raise ValueError(f"unknown setting {min(unknown_keys)!r}; expected [queues.NAME] tables")
    if not isinstance(tables, dict) or not tables:
        raise ValueError("the file has no [queues.NAME] table")
    queues = [_parse_queue(name, table, slots) for name, table in tables.items()]
    guaranteed_slots = round(sum(queue.guarantee for queue in queues), 6)
    if guaranteed_slots > slots:
        raise ValueError(
            f"the guarantees add up to {guaranteed_slots:g} slots, but --slots is {slots}"
        )
    return queues


def _parse_queue(name: str, table: object, slots: int) -> Queue:
    if not isinstance(table, dict):
        raise ValueError(f"queues.{name} must be a table, as in [queues.{name}]")
    parsers: dict[str, Callable[[object], float]] = {
        "weight": _parse_weight,
        "guarantee": lambda value: _parse_slot_count(value, slots),
        "maximum": lambda value: _parse_maximum(value, slots),
        "max_jobs": parse_integer,
    }
    settings = {}
    for key, value in table.items():
        try:
            if key not in parsers:
                raise ValueError(f"unknown setting; expected one of {', '.join(parsers)}")
            settings[key] = parsers[key](value)
        except ValueError as error:
            raise ValueError(f"queues.{name}.{key}: {error}") from None
    queue = Queue(name, **settings)
    if queue.guarantee > queue.maximum:
        raise ValueError(
            f"queues.{name}: guarantee ({queue.guarantee:g}) exceeds maximum ({queue.maximum:g})"
        )
    return queue


def _parse_weight(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ValueError(f"{value!r} is not a positive number")
    return value


def _parse_slot_count(value: object, slots: int) -> float:
    if type(value) is int and value >= 0:
        return value
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", str(value)):
        return float(match[1]) * slots / 100
    raise ValueError(f'{value!r} is neither an integer slot count nor a percentage such as "25%"')


def _parse_maximum(value: object, slots: int) -> float:
    if not (slot_count := _parse_slot_count(value, slots)):
        raise ValueError("the maximum must be positive; with 0, no job of the queue could start")
    return slot_count
