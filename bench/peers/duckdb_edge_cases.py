"""The jobs of bench/edge_cases as DuckDB queries. Usage: QUERY INPUT OUTPUT WORKERS [OUTPUT_TYPE].

OUTPUT_TYPE is an output format, a codec for text, or one of RESULT_TYPES.
"""

import subprocess
import sys

from bench.peers import COMPRESSORS, RESULT_TYPES, write_length
from bench.peers.duckdb_queries import (
    LINES,
    REQUESTS,
    TEXT_OPTIONS,
    build_csv_scan,
    connect_database,
    quote_literal,
)

KEY_TYPES = {
    "str": "VARCHAR",
    "int": "BIGINT",
    "wide_int": "UBIGINT",
    "float": "DOUBLE",
    "date": "DATE",
}
KEY_TYPES |= {"bytes": "VARCHAR", "datetime": "TIMESTAMP", "decimal": "DECIMAL(18, 2)"}
AMOUNTS = {
    name: build_csv_scan({"k": sql_type, "amount": "INTEGER"}, "\t")
    for name, sql_type in KEY_TYPES.items()
}
PAIRS = build_csv_scan({"name": "VARCHAR", "number": "INTEGER", "amount": "INTEGER"}, "\t")
TEXTS = build_csv_scan({"k": "VARCHAR", "text": "VARCHAR"}, "\t")

QUERIES = {
    **{
        f"by_{name}": f"SELECT k, sum(amount)::BIGINT FROM {amounts} GROUP BY k ORDER BY k"
        for name, amounts in AMOUNTS.items()
    },
    "by_tuple": f"""
        SELECT concat('["', name, '", ', number, ']'), sum(amount) FROM {PAIRS}
        GROUP BY name, number ORDER BY name, number""",
    "joined": f"""
        SELECT k, list_aggr(list_sort(list(text)), 'string_agg', ' ') FROM {TEXTS}
        GROUP BY k ORDER BY k""",
    "median": f"""
        SELECT k, list_sort(list(amount))[count(*) // 2 + 1] FROM {AMOUNTS["str"]}
        GROUP BY k ORDER BY k""",
    "two_steps": f"""
        SELECT total, count(*) FROM (SELECT sum(amount) AS total FROM {AMOUNTS["str"]} GROUP BY k)
        GROUP BY total ORDER BY total""",
    "grep": f"""SELECT line FROM {LINES} WHERE contains(line, '" 500 ')""",
    "columns": f"SELECT client, path FROM {REQUESTS}",
    "rows": f"""
        SELECT client AS key, path AS value_0, status::BIGINT AS value_1, size / 8 AS value_2
        FROM {REQUESTS}""",
}
FORMATS = {
    "text": TEXT_OPTIONS,
    "csv": "FORMAT csv",
    "jsonl": "FORMAT json",
    "parquet": "FORMAT parquet",
    "gzip": f"{TEXT_OPTIONS}, COMPRESSION gzip",
    "zstd": f"{TEXT_OPTIONS}, COMPRESSION zstd",
}


def main(query: str, path: str, output: str, workers: str, output_type: str = "text") -> None:
    select, database = (
        QUERIES[query].replace("$input", quote_literal(path)),
        connect_database(workers),
    )
    if output_type in FORMATS:
        database.execute(f"COPY ({select}) TO {quote_literal(output)} ({FORMATS[output_type]})")
    elif output_type in RESULT_TYPES:
        rows = database.execute(select)
        fetch = {"pairs": "fetchall", "to_arrow": "to_arrow_table", "to_pandas": "df"}
        write_length(getattr(rows, fetch[output_type])(), output)
    else:
        with (
            open(output, "wb") as file,
            subprocess.Popen(
                COMPRESSORS[output_type], stdin=subprocess.PIPE, stdout=file
            ) as compressor,
        ):
            assert compressor.stdin is not None
            database.execute(
                f"COPY ({select}) TO '/dev/fd/{compressor.stdin.fileno()}' ({TEXT_OPTIONS})"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
