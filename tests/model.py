"""The oracle: MapReduce in plain Python, with dicts and sorted()."""

import copy
from datetime import date, datetime
from decimal import Decimal


def get_sort_key(key):
    """Python's order, with a fixed rank between types. Equal keys have equal sort keys."""
    if isinstance(key, str):
        return 0, key
    if key is None:
        return (1,)
    if isinstance(key, int | float | Decimal):
        return (3,) if key != key else (2, key)
    if isinstance(key, bytes):
        return 4, key
    if isinstance(key, datetime):
        return 6 if key.utcoffset() is None else 7, key
    if isinstance(key, date):
        return 5, key
    return 8 if isinstance(key, tuple) else 9, tuple(map(get_sort_key, key))


def run_model(records, mapper=None, reducer=None, sort_values=False):
    pairs = []
    for record in records:
        yielded = [record] if mapper is None else mapper(*record) or ()
        pairs += [copy.deepcopy(tuple(pair)) for pair in yielded]
    if reducer is None:
        return pairs
    groups = {}
    for key, value in pairs:
        groups.setdefault(get_sort_key(key), (key, []))[1].append(value)
    output = []
    for _, (key, values) in sorted(groups.items()):
        values = sorted(values, key=get_sort_key) if sort_values else values
        output += [copy.deepcopy(tuple(pair)) for pair in reducer(key, iter(values)) or ()]
    return output


def split_line_records(data):
    """Return the (offset, line) records of the text file contents `data`."""
    records, offset = [], 0
    for line in data.splitlines(keepends=True) if data != b"\xef\xbb\xbf" else ():
        records.append((offset, line.rstrip(b"\r\n").decode("utf-8" if offset else "utf-8-sig")))
        offset += len(line)
    return records
