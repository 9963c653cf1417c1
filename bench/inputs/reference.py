"""Inputs of the reference jobs and the sort. Published figures depend on these exact bytes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bench.inputs.columns import (
    ROWS,
    Rng,
    build_vocabulary,
    concat_columns,
    create_random_input,
    decode_rows,
    generate_integers,
    generate_joined_lists,
    sample_choices,
    sample_zipf,
    to_string_array,
)


def generate_text(rng: Rng) -> pa.Array:
    """Prose-like lines over a Zipf vocabulary of 500,000 words."""
    return generate_joined_lists(
        rng,
        4,
        20,
        " ",
        lambda count: build_vocabulary(500_000, 2, 12).take(sample_zipf(rng, 500_000, count)),
    )


def generate_ascii_text(rng: Rng) -> pa.Array:
    return pc.replace_substring(generate_text(rng), "é", "e")


def generate_docs(rng: Rng) -> pa.Array:
    """`id<TAB>text` lines."""
    return concat_columns(generate_integers(rng, 0, 10**9), "\t", generate_text(rng))


def generate_weather(rng: Rng) -> pa.Array:
    """`station;temperature` lines over 1,000 stations."""
    tenths = rng.normal(120, 150, ROWS).astype(int)
    station = build_vocabulary(1000, 4, 16).take(rng.integers(0, 1000, ROWS))
    sign = pa.array(np.where(tenths < 0, "-", ""))
    return concat_columns(
        station,
        ";",
        sign,
        to_string_array(abs(tenths) // 10),
        ".",
        to_string_array(abs(tenths) % 10),
    )


def generate_weblog(rng: Rng) -> pa.Array:
    """Common Log Format lines from up to a million clients."""
    client = sample_zipf(rng, 1_000_000, ROWS)
    address = concat_columns(
        "10.",
        to_string_array(client >> 16),
        ".",
        to_string_array(client >> 8 & 255),
        ".",
        to_string_array(client & 255),
    )
    time_of_day = concat_columns(
        *(part for limit in (24, 60, 60) for part in (":", generate_integers(rng, 10, limit)))
    )
    page = build_vocabulary(50_000, 4, 14).take(sample_zipf(rng, 50_000, ROWS))
    return concat_columns(
        address, " - - [", generate_integers(rng, 10, 29), "/Mar/2026", time_of_day, ' +0000] "',
        sample_choices(rng, "GET", "GET", "GET", "POST"), " /wiki/", page, ' HTTP/1.1" ',
        sample_choices(rng, "200", "200", "200", "200", "304", "404", "500"), " ",
        generate_integers(rng, 0, 90_000),
    )  # fmt: skip


def generate_events(rng: Rng) -> pa.Array:
    """JSON Lines from 200,000 users."""
    return concat_columns(
        '{"user": "u', generate_integers(rng, 0, 200_000), '", "time": ',
        generate_integers(rng, 1_770_000_000, 1_770_086_400), ', "type": "',
        sample_choices(rng, "view", "view", "view", "click", "buy"), '", "page": "/',
        build_vocabulary(50_000, 4, 14).take(sample_zipf(rng, 50_000, ROWS)), '", "ms": ',
        generate_integers(rng, 1, 5000), "}",
    )  # fmt: skip


def generate_record_bytes(rng: Rng) -> NDArray[np.uint8]:
    rows = rng.integers(65, 91, (ROWS, 99), dtype=np.uint8)
    rows[:, :10] = rng.integers(33, 127, (ROWS, 10), dtype=np.uint8)
    return rows


def generate_records(rng: Rng) -> pa.Array:
    """100-byte lines that start with a random 10-byte key, as in TeraSort."""
    return decode_rows(generate_record_bytes(rng))


TEXT = create_random_input("text", generate_text, 500)
ASCII_TEXT = create_random_input("ascii-text", generate_ascii_text, 50)
DOCS = create_random_input("docs", generate_docs, 200)
WEATHER = create_random_input("weather", generate_weather, 500)
WEBLOG = create_random_input("weblog", generate_weblog, 500)
EVENTS = create_random_input("events", generate_events, 500)
RECORDS = create_random_input("records", generate_records, 1000)
