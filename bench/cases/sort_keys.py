"""`mrfast sort` with options, against GNU sort with the same ones."""

from functools import partial

import pyarrow as pa

from bench.case import Case, Command, Engine, RunContext
from bench.cases.sort import build_gnu_sort_command
from bench.engines import GNU_SORT, MRFAST, build_mrfast_command
from bench.inputs.columns import (
    ROWS,
    Rng,
    build_vocabulary,
    concat_columns,
    create_random_input,
    generate_integers,
    sample_zipf,
)
from bench.inputs.reference import RECORDS

MEGABYTES = 200


def generate_payments(rng: Rng) -> pa.Array:
    """CSV of account, payee, cents and purpose."""
    payee, purpose = (
        build_vocabulary(50_000, 2, 12).take(sample_zipf(rng, 50_000, ROWS)) for _ in range(2)
    )
    account, cents = generate_integers(rng, 10**7, 10**8), generate_integers(rng, -(10**5), 10**6)
    return concat_columns(account, ",", payee, ",", cents, ",", purpose)


def generate_page_urls(rng: Rng) -> pa.Array:
    """URLs, most of which occur many times."""
    words = build_vocabulary(200_000, 2, 12).take(sample_zipf(rng, 200_000, ROWS))
    return concat_columns("https://example.org/", words, "/", generate_integers(rng, 0, 4))


def build_commands(options: list[str], context: RunContext) -> dict[Engine, Command]:
    return {
        MRFAST: build_mrfast_command(context, "sort", *options, context.inputs[0]),
        GNU_SORT: build_gnu_sort_command(context, *options),
    }


CASES = [
    Case(name, "sort-keys", [source], partial(build_commands, options))
    for name, source, options in (
        (
            "sort-numeric-key",
            create_random_input("payments", generate_payments, MEGABYTES),
            ["-t,", "-k3,3n"],
        ),
        ("sort-unique", create_random_input("pages", generate_page_urls, MEGABYTES), ["-u"]),
        ("sort-unique-distinct", RECORDS.with_size(250), ["-u"]),
    )
]
