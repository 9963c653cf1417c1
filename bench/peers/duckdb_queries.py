"""The reference jobs and the sort as DuckDB queries. Usage: QUERY INPUT OUTPUT WORKERS [MEMORY].

Each query is the fastest of several equivalent formulations.
"""

import sys
import tempfile
from typing import Any

import duckdb

from bench.peers import STATUS_200_PATTERN


def build_csv_scan(columns: dict[str, str], delimiter: str = "\x01") -> str:
    """Return a read_csv call on the input, with auto-detection and quoting disabled.

    The default `delimiter` occurs in no input.
    """
    options = f"columns={columns}, delim='{delimiter}', auto_detect=false"
    return f"read_csv($input, {options}, header=false, quote='', escape='')"


LINES = build_csv_scan({"line": "VARCHAR"})
READINGS = build_csv_scan({"station": "VARCHAR", "degrees": "DOUBLE"}, ";")
DOCS = build_csv_scan({"doc": "INTEGER", "text": "VARCHAR"}, "\t")
REQUESTS = build_csv_scan(
    dict.fromkeys(("client", "a", "b", "time", "zone", "method", "path", "protocol"), "VARCHAR")
    | {"status": "SMALLINT", "size": "INTEGER"},
    " ",
)
EVENTS = "read_ndjson($input, columns={'user': 'VARCHAR', 'time': 'BIGINT', 'ms': 'INTEGER'})"
ORDER = {"id": "BIGINT", "day": "VARCHAR", "customer": "INTEGER", "store": "VARCHAR"}
ORDER |= {"product": "VARCHAR", "status": "VARCHAR", "quantity": "INTEGER", "price": "DOUBLE"}
CSV = f"columns={ORDER}, header=true, auto_detect=false"
NESTED = {
    "sale": "STRUCT(store VARCHAR, status VARCHAR)",
    "item": "STRUCT(quantity INTEGER, price DOUBLE)",
}
ORDERS = {
    "csv": f"read_csv($input, {CSV}, quote='\"')",
    "tsv": f"read_csv($input, {CSV}, delim='\t', quote='')",
    "latin-1": f"read_csv($input, {CSV}, quote='\"', encoding='latin-1')",
    "utf-16": f"read_csv($input, {CSV}, quote='\"', encoding='utf-16')",
    "jsonl": f"read_ndjson($input, columns={ORDER})",
    "nested": f"(SELECT sale.*, item.* FROM read_ndjson($input, columns={NESTED}))",
    "parquet": "read_parquet($input)",
}


def build_revenue_query(orders: str) -> str:
    return f"""
        SELECT store, round(100 * sum(quantity * price))::BIGINT FROM {orders}
        WHERE status = 'shipped' AND quantity >= 3 GROUP BY store ORDER BY store"""


QUERIES = {
    **{f"revenue_{name}": build_revenue_query(orders) for name, orders in ORDERS.items()},
    "wordcount": f"""
        SELECT word, count(*)
        FROM (SELECT unnest(string_split(lower(line), ' ')) AS word FROM {LINES})
        GROUP BY word ORDER BY word""",
    "weather": f"""
        SELECT station, printf('%.1f/%.1f/%.1f', min(degrees), avg(degrees), max(degrees))
        FROM {READINGS} GROUP BY station ORDER BY station""",
    "highest": f"SELECT station, max(degrees) FROM {READINGS} GROUP BY 1 ORDER BY 1",
    "initials": f"SELECT left(line, 1), count(*) FROM {LINES} GROUP BY 1 ORDER BY 1",
    "file_initials": """
        SELECT left(content, 1), count(*) FROM read_text($input) GROUP BY 1 ORDER BY 1""",
    "weblog": f"""
        SELECT split_part(line, ' ', 1), sum(split_part(line, ' ', 10)::INTEGER) FROM {LINES}
        WHERE regexp_matches(line, '{STATUS_200_PATTERN}') GROUP BY 1 ORDER BY 1""",
    "weblog_fields": f"""
        SELECT client, sum(size) FROM {REQUESTS} WHERE status = 200 GROUP BY 1 ORDER BY 1""",
    "index": f"""
        SELECT word, list_aggr(list_sort(list_distinct(list(doc))), 'string_agg', ',')
        FROM (SELECT doc, unnest(string_split(text, ' ')) AS word FROM {DOCS})
        GROUP BY word ORDER BY word""",
    "visits": f"""
        SELECT "user", concat(count(*) FILTER (pause IS NULL OR pause > 1800), ',', sum(ms))
        FROM (SELECT *, "time" - lag("time") OVER (PARTITION BY "user" ORDER BY "time") AS pause
              FROM {EVENTS})
        GROUP BY 1 ORDER BY 1""",
    "tpch_q1": """
        SELECT concat_ws('|', l_returnflag, l_linestatus),
               concat_ws('|', sum(l_quantity), sum(l_extendedprice),
                         sum(l_extendedprice * (1 - l_discount)),
                         sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)), count(*))
        FROM read_parquet($input) WHERE l_shipdate <= DATE '1998-09-02'
        GROUP BY l_returnflag, l_linestatus ORDER BY 1""",
    "tpch_q6": """
        SELECT 'revenue', sum(l_extendedprice * l_discount) FROM read_parquet($input)
        WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
          AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24""",
    "sort": f"SELECT line FROM {LINES} ORDER BY line",
}
TEXT_OPTIONS = "FORMAT csv, HEADER false, DELIMITER '\t', QUOTE '', ESCAPE ''"


def connect_database(workers: str, memory: str = "") -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {
        "threads": workers,
        "temp_directory": tempfile.gettempdir(),
        "autoinstall_known_extensions": False,
    }
    if memory:
        config["memory_limit"] = memory
    return duckdb.connect(config=config)


def main(query: str, path: str, output: str, workers: str, memory: str = "") -> None:
    # Paths are SQL literals, because binding a parameter makes DuckDB import pandas.
    select = QUERIES[query].replace("$input", quote_literal(path))
    write_text(connect_database(workers, memory), select, output)


def write_text(connection: Any, select: str, output: str) -> None:
    connection.execute(f"COPY ({select}) TO {quote_literal(output)} ({TEXT_OPTIONS})")


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


if __name__ == "__main__":
    main(*sys.argv[1:])
