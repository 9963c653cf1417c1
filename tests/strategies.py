"""Hypothesis strategies for keys and values, biased toward encoding boundaries."""

from datetime import UTC, timedelta, timezone
from decimal import Decimal

from hypothesis import strategies as st

_boundaries = st.sampled_from([0, 1, 127, 128, 2**31, 2**53, 2**62, 2**63, 2**64, 2**80])
_boundary_ints = st.builds(
    lambda boundary, delta, sign: sign * (boundary + delta),
    _boundaries,
    st.integers(-1, 1),
    st.sampled_from([1, -1]),
)
numbers = st.one_of(
    st.booleans(),
    st.integers(),
    st.floats(),
    _boundary_ints,
    _boundary_ints.map(float),
    _boundary_ints.map(Decimal),
    st.decimals(-3, 3, places=2),
    st.decimals(-3, 3, places=1).map(float),
    st.floats(allow_nan=False).map(Decimal),
)
texts = st.one_of(
    st.text("a\0\x01é\ud800", max_size=4),
    st.text("ab\0", max_size=12).map(lambda tail: "shared/prefix/" + tail),
    st.text(),
)
_zones = st.sampled_from([None, UTC, timezone(timedelta(hours=-5))])
_scalars = st.one_of(
    st.none(),
    numbers,
    texts,
    st.binary(max_size=4),
    st.sampled_from([b"\0", b"\0\xff", b"\xff"]),
    st.dates(),
    st.datetimes(timezones=_zones),
)


def _build_sequences(items):
    return st.lists(items, max_size=5) | st.lists(items, max_size=5).map(tuple)


keys = st.recursive(_scalars, _build_sequences, max_leaves=6)
values = st.recursive(
    _scalars | st.complex_numbers() | st.frozensets(st.integers(0, 7)),
    lambda items: (
        _build_sequences(items) | st.dictionaries(texts | st.integers(), items, max_size=3)
    ),
    max_leaves=8,
)
