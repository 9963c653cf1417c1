"""Inputs of the jobs of bench/loops."""

import pyarrow as pa

from bench.inputs.columns import (
    Rng,
    concat_columns,
    create_random_input,
    generate_integers,
    generate_joined_lists,
    sample_choices,
    to_string_array,
)


def generate_reads(rng: Rng) -> pa.Array:
    """DNA reads of 50 to 100 bases."""
    bases = pa.array("ACGT")
    return generate_joined_lists(
        rng, 50, 101, "", lambda count: bases.take(rng.integers(0, 4, count))
    )


def generate_tracks(rng: Rng) -> pa.Array:
    """Lists of `x,y` points."""

    def generate_points(count: int) -> pa.Array:
        x, y = map(to_string_array, rng.normal(0, 100, (2, count)).round(1))
        return concat_columns(x, ",", y)

    return generate_joined_lists(rng, 10, 60, " ", generate_points)


def generate_parcels(rng: Rng) -> pa.Array:
    """Lists of `weight:value` items."""

    def generate_items(count: int) -> pa.Array:
        weights, values = rng.integers(1, 60, count), rng.integers(1, 500, count)
        return concat_columns(to_string_array(weights), ":", to_string_array(values))

    return generate_joined_lists(rng, 10, 30, " ", generate_items)


def generate_series(rng: Rng) -> pa.Array:
    """Comma-separated sensor readings."""
    return generate_joined_lists(
        rng, 20, 50, ",", lambda count: to_string_array(rng.normal(0, 0.7, count).round(3))
    )


def generate_scenarios(rng: Rng) -> pa.Array:
    """`seed,servers,utilization` lines."""
    return concat_columns(
        generate_integers(rng, 1, 2**31),
        ",",
        generate_integers(rng, 1, 9),
        ",",
        sample_choices(rng, "0.5", "0.7", "0.8", "0.9", "0.95"),
    )


READS = create_random_input("reads", generate_reads, 5)
TRACKS = create_random_input("tracks", generate_tracks, 200)
PARCELS = create_random_input("parcels", generate_parcels, 10)
SERIES = create_random_input("series", generate_series, 20)
SCENARIOS = create_random_input("scenarios", generate_scenarios, 2)
