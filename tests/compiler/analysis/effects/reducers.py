"""Reducers with and without state, as source text.

Each case is the prelude of a job file, a line of dashes, and the body of `reducer(key, values)`.
Keys are strs and values are ints, unless the case has a `make_value(number)`. In a stateful case,
`# !` marks the line that the analysis must name.
"""

import re
import textwrap

HEADER = """\
import bisect, collections, contextlib, copy, csv, dataclasses, enum, functools, hashlib, heapq
import io, itertools, json, logging, math, operator, os, random, re, statistics, sys, types, typing
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
import mrfast
"""


def parse_cases(text):
    """Return the source of each `=== name` section of `text`."""
    cases = {}
    for name, section in zip(*[iter(re.split(r"(?m)^=== (\w+)\n", text)[1:])] * 2, strict=True):
        prelude, _, body = section.partition("---\n")
        reducer = f"def reducer(key, values):\n{textwrap.indent(body, '    ')}" if body else ""
        cases[name] = HEADER + prelude + reducer
    return cases
