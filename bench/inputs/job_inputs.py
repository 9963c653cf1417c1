"""The inputs of bench/jobs: tables, graphs, reviews and non-English text."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.inputs.columns import (
    ROWS,
    Rng,
    build_vocabulary,
    concat_columns,
    create_line_input,
    create_random_input,
    generate_integers,
    generate_joined_lists,
    sample_choices,
    sample_zipf,
    to_string_array,
)

MEGABYTES = 50
YEAR_START, YEAR_SECONDS = 1_767_225_600, 365 * 86_400  # 2026
GENRES = (
    "Action",
    "Comedy",
    "Crime",
    "Documentary",
    "Drama",
    "Horror",
    "Romance",
    "Sci-Fi",
    "Thriller",
    "Western",
)
OPINIONS = (
    "good",
    "great",
    "love",
    "excellent",
    "bad",
    "poor",
    "awful",
    "broken",
    "not",
    "the",
    "and",
    "it",
)


def mix_columns(
    rng: Rng, probability: float, rare: pa.Array | str, default: pa.Array | str
) -> pa.Array:
    return pc.if_else(rng.random(ROWS) < probability, rare, default)


def generate_decimals(rng: Rng, low: float, high: float, digits: int) -> pa.Array:
    return to_string_array(rng.uniform(low, high, ROWS).round(digits))


def generate_timestamps(rng: Rng) -> pa.Array:
    """Timestamps such as `2026-03-14 15:09:26`."""
    return to_string_array(
        (YEAR_START + rng.integers(0, YEAR_SECONDS, ROWS)).astype("datetime64[s]")
    )


def generate_dates(rng: Rng) -> pa.Array:
    return pc.utf8_slice_codeunits(generate_timestamps(rng), 0, 10)


def generate_names(rng: Rng, size: int) -> pa.Array:
    return build_vocabulary(size, 4, 14).take(sample_zipf(rng, size, ROWS))


def generate_row_ids(first_row: int) -> pa.Array:
    return to_string_array(first_row + np.arange(ROWS))


def generate_phrases(
    rng: Rng, words: pa.Array, min_count: int, limit: int, separator: str = " "
) -> pa.Array:
    return generate_joined_lists(
        rng,
        min_count,
        limit,
        separator,
        lambda count: words.take(sample_zipf(rng, len(words), count)),
    )


@cache
def build_unicode_vocabulary(
    first_letter: str, letter_count: int, max_length: int, marks: str
) -> pa.Array:
    """Build 50,000 words from `letter_count` code points that start at `first_letter`.

    Some words are capitalised, and some end with one of the punctuation `marks`.
    """
    rng = np.random.default_rng(letter_count)
    codes = ord(first_letter) + sample_zipf(rng, letter_count + 1, 50_000 * max_length).reshape(
        -1, max_length
    )
    words = ["".join(map(chr, row[: rng.integers(1, max_length + 1)])) for row in codes.tolist()]
    words[7::8] = [word.capitalize() for word in words[7::8]]
    words[4::5] = [word + marks[index % len(marks)] for index, word in enumerate(words[4::5])]
    return pa.array(words)


def generate_russian_text(rng: Rng) -> pa.Array:
    return generate_phrases(
        rng, build_unicode_vocabulary("\N{CYRILLIC SMALL LETTER A}", 32, 10, ",.!?»"), 4, 20
    )


def generate_chinese_text(rng: Rng) -> pa.Array:
    return generate_phrases(
        rng, build_unicode_vocabulary("一", 3500, 3, "、。\N{FULLWIDTH COMMA}"), 8, 30, ""
    )


def generate_sales(rng: Rng) -> pa.Array:
    """CSV in which 5% of the rows lack a valid quantity or price."""
    return concat_columns(
        generate_dates(rng), ",S", generate_integers(rng, 100, 400), ",", generate_names(rng, 5000),
        ",", sample_choices(rng, "cash", "card", "card", "Card ", "voucher"), ",",
        mix_columns(rng, 0.02, "", generate_integers(rng, 1, 12)), ",",
        mix_columns(rng, 0.03, "N/A", generate_decimals(rng, 0.5, 200, 2)),
    )  # fmt: skip


def generate_movies(rng: Rng, first_row: int) -> pa.Array:
    """`id,title (year),genre|genre` CSV; a title with a comma is quoted."""
    title = generate_phrases(rng, build_vocabulary(50_000, 4, 14), 1, 5)
    year = concat_columns(" (", generate_integers(rng, 1920, 2027), ")")
    title_field = mix_columns(
        rng, 0.2, concat_columns('"', title, ", The", year, '"'), concat_columns(title, year)
    )
    return concat_columns(
        generate_row_ids(first_row),
        ",",
        title_field,
        ",",
        generate_phrases(rng, pa.array(GENRES), 1, 4, "|"),
    )


def generate_ratings(rng: Rng) -> pa.Array:
    """Tab-separated user, movie, stars and Unix time."""
    return concat_columns(
        generate_integers(rng, 1, 100_000), "\t", to_string_array(sample_zipf(rng, 25_000, ROWS)),
        "\t", generate_integers(rng, 1, 6), "\t",
        generate_integers(rng, YEAR_START, YEAR_START + YEAR_SECONDS),
    )  # fmt: skip


def generate_customers_and_orders(rng: Rng, first_row: int) -> pa.Array:
    """Two tables in one file: a customer on every tenth line, and orders, some of unknown
    customers.
    """
    rows = first_row + np.arange(ROWS)
    customer = concat_columns(
        "C|",
        to_string_array(rows // 10),
        "|",
        generate_names(rng, 50_000),
        "|",
        sample_choices(rng, "DE", "FR", "JP", "US"),
    )
    buyer = generate_integers(rng, 0, (first_row + ROWS) // 10)
    order = concat_columns(
        "O|",
        to_string_array(rows),
        "|",
        buyer,
        "|",
        generate_dates(rng),
        "|",
        generate_decimals(rng, 1, 500, 2),
    )
    return pc.if_else(rows % 10 == 0, customer, order)


def generate_friends(rng: Rng, first_row: int) -> pa.Array:
    """Lines of the form `person: friend,friend`."""
    return concat_columns(
        generate_row_ids(first_row),
        ": ",
        generate_joined_lists(
            rng, 2, 10, ",", lambda count: to_string_array(sample_zipf(rng, 3000, count))
        ),
    )


def generate_links(rng: Rng, first_row: int) -> pa.Array:
    """Tab-separated page, rank and the list of its links."""
    targets = generate_joined_lists(
        rng,
        0,
        16,
        ", ",
        lambda count: concat_columns("'p", to_string_array(sample_zipf(rng, 400_000, count)), "'"),
    )
    return concat_columns(
        "p",
        generate_row_ids(first_row),
        "\t",
        generate_decimals(rng, 0.15, 3, 6),
        "\t[",
        targets,
        "]",
    )


def generate_trips(rng: Rng) -> pa.Array:
    """CSV of taxi trips: start time, latitude and longitude of both ends, and fare."""
    coordinates = [generate_decimals(rng, low, low + 0.3, 5) for low in (40.6, -74.1, 40.6, -74.1)]
    return pc.binary_join_element_wise(
        generate_timestamps(rng), *coordinates, generate_decimals(rng, 3, 80, 2), ","
    )


def generate_reviews(rng: Rng) -> pa.Array:
    """JSON Lines with a nested object, a list, and a field that may be absent."""
    words = pa.concat_arrays([pa.array(OPINIONS), build_vocabulary(50_000, 4, 14)])
    return concat_columns(
        '{"product": "B', to_string_array(sample_zipf(rng, 30_000, ROWS)), '", "stars": ',
        generate_integers(rng, 1, 6), ', "user": {"name": "', generate_names(rng, 50_000),
        '", "verified": ', sample_choices(rng, "true", "true", "false"), '}, "tags": ["',
        generate_phrases(rng, build_vocabulary(200, 4, 14), 1, 4, '", "'), '"], ',
        mix_columns(
            rng, 0.4, concat_columns('"helpful": ', generate_integers(rng, 0, 50), ", "), ""
        ),
        '"text": "', generate_phrases(rng, words, 5, 30), sample_choices(rng, ".", "!", ".\\n"),
        '"}',
    )  # fmt: skip


RUSSIAN = create_random_input("russian", generate_russian_text, MEGABYTES)
CHINESE = create_random_input("chinese", generate_chinese_text, MEGABYTES)
SALES = create_random_input(
    "sales", generate_sales, MEGABYTES, b"date,store,product,payment,quantity,price\n"
)
RATINGS = create_random_input("ratings", generate_ratings, MEGABYTES)
TRIPS = create_random_input("trips", generate_trips, MEGABYTES)
REVIEWS = create_random_input("reviews", generate_reviews, MEGABYTES)
MOVIES = create_line_input("movies", 1, generate_movies, b"movieId,title,genres\n")
SHOP = create_line_input("shop", MEGABYTES, generate_customers_and_orders)
FRIENDS = create_line_input("friends", MEGABYTES, generate_friends)
LINKS = create_line_input("links", MEGABYTES, generate_links)
