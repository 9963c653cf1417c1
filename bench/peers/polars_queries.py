"""The reference jobs and the sort as Polars queries. Usage: QUERY INPUT OUTPUT WORKERS.

Polars takes its thread count from the CPU affinity. Each query is the fastest of several equivalent
formulations.
"""

import sys
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

import polars as pl

from bench.peers import STATUS_200_PATTERN

# The columns of `orders` that the revenue query reads.
STRING_COLUMNS: dict[str, Any] = {"store": pl.String, "status": pl.String}
NUMERIC_COLUMNS: dict[str, Any] = {"quantity": pl.Int32, "price": pl.Float64}


def scan_table(path: str, schema: dict[str, Any], separator: str) -> pl.LazyFrame:
    return pl.scan_csv(path, schema=schema, separator=separator, has_header=False, quote_char=None)


def query_wordcount(path: str) -> pl.LazyFrame:
    spellings = (
        pl.scan_lines(path)
        .select(word=pl.col("line").str.split(" "))
        .explode("word")
        .group_by("word")
        .len()
    )
    return (
        spellings.group_by(pl.col("word").str.to_lowercase()).agg(pl.col("len").sum()).sort("word")
    )


def query_weather(path: str) -> pl.LazyFrame:
    degrees = pl.col("degrees")
    stations = scan_table(path, {"station": pl.String, "degrees": pl.Float64}, ";").group_by(
        "station"
    )
    summary = stations.agg(low=degrees.min(), mean=degrees.mean(), high=degrees.max())
    return summary.select(
        "station", pl.format("{}/{}/{}", "low", pl.col("mean").round(1), "high")
    ).sort("station")


def query_weblog(path: str) -> pl.LazyFrame:
    served = (
        pl.scan_lines(path)
        .filter(pl.col("line").str.contains(STATUS_200_PATTERN))
        .select(fields=pl.col("line").str.split(" "))
    )
    sizes = served.select(
        client=pl.col("fields").list.first(), size=pl.col("fields").list.last().cast(pl.Int64)
    )
    return sizes.group_by("client").agg(pl.col("size").sum()).sort("client")


def scan_requests(path: str) -> pl.LazyFrame:
    fields = dict.fromkeys(
        ("client", "a", "b", "time", "zone", "method", "path", "protocol"), pl.String
    )
    return scan_table(path, {**fields, "status": pl.Int32, "size": pl.Int64}, " ")


def query_weblog_fields(path: str) -> pl.LazyFrame:
    served = scan_requests(path).filter(status=200)
    return served.group_by("client").agg(pl.col("size").sum()).sort("client")


def query_index(path: str) -> pl.LazyFrame:
    docs = scan_table(path, {"doc": pl.Int32, "word": pl.String}, "\t")
    postings = (
        docs.with_columns(pl.col("word").str.split(" ")).explode("word").group_by("word").agg("doc")
    )
    doc_list = pl.col("doc").list.unique().list.sort().cast(pl.List(pl.String)).list.join(",")
    return postings.sort("word").with_columns(doc_list)


def query_visits(path: str) -> pl.LazyFrame:
    events = pl.scan_ndjson(path, schema={"user": pl.String, "time": pl.Int64, "ms": pl.Int64})
    starts = (pl.col("user") != pl.col("user").shift()) | (pl.col("time").diff() > 1800)
    marked = events.sort("user", "time").with_columns(visits=starts.fill_null(True))
    users = marked.group_by("user").agg(pl.col("visits", "ms").sum())
    return users.select("user", pl.format("{},{}", "visits", "ms")).sort("user")


def query_sort(path: str) -> pl.LazyFrame:
    return pl.scan_lines(path).sort("line")


def query_revenue(orders: pl.LazyFrame) -> pl.LazyFrame:
    large = orders.filter(pl.col("status") == "shipped", pl.col("quantity") >= 3)
    stores = large.group_by("store").agg(cents=(pl.col("quantity") * pl.col("price")).sum() * 100)
    return stores.with_columns(pl.col("cents").round().cast(pl.Int64)).sort("store")


def query_revenue_csv(path: str) -> pl.LazyFrame:
    # Polars cannot scan a pipe.
    source = sys.stdin.buffer.read() if path == "/dev/stdin" else path
    return query_revenue(pl.scan_csv(source, schema_overrides=NUMERIC_COLUMNS))


def query_revenue_jsonl(path: str) -> pl.LazyFrame:
    return query_revenue(pl.scan_ndjson(path, schema=STRING_COLUMNS | NUMERIC_COLUMNS))


def query_revenue_tsv(path: str) -> pl.LazyFrame:
    return query_revenue(
        pl.scan_csv(path, schema_overrides=NUMERIC_COLUMNS, separator="\t", quote_char=None)
    )


def query_revenue_decoded(encoding: str, path: str) -> pl.LazyFrame:
    columns = [*STRING_COLUMNS, *NUMERIC_COLUMNS]
    orders = pl.read_csv(path, schema_overrides=NUMERIC_COLUMNS, columns=columns, encoding=encoding)
    return query_revenue(orders.lazy())


def query_revenue_nested(path: str) -> pl.LazyFrame:
    schema = {"sale": pl.Struct(STRING_COLUMNS), "item": pl.Struct(NUMERIC_COLUMNS)}
    return query_revenue(pl.scan_ndjson(path, schema=schema).unnest("sale", "item"))


def query_revenue_parquet(path: str) -> pl.LazyFrame:
    return query_revenue(pl.scan_parquet(path))


def query_revenue_arrow(path: str) -> pl.LazyFrame:
    return query_revenue(pl.scan_ipc(path))


def query_highest(path: str) -> pl.LazyFrame:
    readings = scan_table(path, {"station": pl.String, "degrees": pl.Float64}, ";")
    return readings.group_by("station").max().sort("station")


def query_initials(path: str) -> pl.LazyFrame:
    return pl.scan_lines(path).group_by(pl.col("line").str.head(1)).len().sort("line")


def multiply_exactly(left: pl.Expr, right: pl.Expr, scale: int) -> pl.Expr:
    """Polars rounds a product of decimals to the larger scale of its operands."""
    return left.cast(pl.Decimal(38, scale)) * right


def query_tpch_q1(path: str) -> pl.LazyFrame:
    price, keys = pl.col("l_extendedprice"), ("l_returnflag", "l_linestatus")
    return (
        pl.scan_parquet(path)
        .filter(pl.col("l_shipdate") <= date(1998, 9, 2))
        .with_columns(net_price=multiply_exactly(price, 1 - pl.col("l_discount"), 4))
        .with_columns(charge=multiply_exactly(pl.col("net_price"), 1 + pl.col("l_tax"), 6))
        .group_by(keys)
        .agg(pl.sum("l_quantity", "l_extendedprice", "net_price", "charge"), pl.len())
        .sort(keys)
        .select(
            key=pl.concat_str(keys, separator="|"),
            value=pl.concat_str(pl.exclude(keys).cast(pl.String), separator="|"),
        )
    )


def query_tpch_q6(path: str) -> pl.LazyFrame:
    revenue = multiply_exactly(pl.col("l_extendedprice"), pl.col("l_discount"), 4)
    return (
        pl.scan_parquet(path)
        .filter(
            pl.col("l_shipdate").is_between(date(1994, 1, 1), date(1995, 1, 1), closed="left"),
            pl.col("l_discount").is_between(Decimal("0.05"), Decimal("0.07")),
            pl.col("l_quantity") < 24,
        )
        .select(key=pl.lit("revenue"), value=revenue.sum())
    )


QUERIES: dict[str, Callable[[str], pl.LazyFrame]] = {
    query.__name__.removeprefix("query_"): query
    for query in (
        query_wordcount,
        query_weather,
        query_weblog,
        query_weblog_fields,
        query_index,
        query_visits,
        query_sort,
        query_revenue_csv,
        query_revenue_tsv,
        query_revenue_jsonl,
        query_revenue_nested,
        query_revenue_parquet,
        query_revenue_arrow,
        query_highest,
        query_initials,
        query_tpch_q1,
        query_tpch_q6,
    )
}
QUERIES |= {
    f"revenue_{name}": partial(query_revenue_decoded, name) for name in ("latin-1", "utf-16")
}


def write_text(frame: pl.LazyFrame, output: Any, **options: Any) -> None:
    frame.sink_csv(output, separator="\t", include_header=False, quote_style="never", **options)


def main(query: str, path: str, output: str, _workers: str) -> None:
    write_text(QUERIES[query](path), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
