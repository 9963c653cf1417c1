"""The revenue query on an object in memory. Usage: ENGINE INPUT OUTPUT WORKERS OBJECT_TYPE.

Every engine first loads the Arrow file INPUT as an OBJECT_TYPE; the load is timed too.
"""

import sys
from pathlib import Path
from typing import Any


def load_object(object_type: str, path: str) -> Any:
    if object_type == "polars":
        import polars as pl

        return pl.read_ipc(path)
    import pyarrow as pa

    table = pa.ipc.open_file(pa.memory_map(path)).read_all()
    if object_type == "list":
        return table.select(["store", "status", "quantity", "price"]).to_pylist()
    return table.to_pandas() if object_type == "pandas" else table


def run_mrfast(orders: Any, output: str, _workers: str) -> None:
    import mrfast

    mrfast.run(Path(__file__).parents[1] / "workloads" / "revenue.py", orders, output=output)


def run_duckdb(orders: Any, output: str, workers: str) -> None:
    from bench.peers.duckdb_queries import build_revenue_query, connect_database, write_text

    write_text(
        connect_database(workers).register("orders", orders), build_revenue_query("orders"), output
    )


def run_polars(orders: Any, output: str, _workers: str) -> None:
    import polars as pl

    from bench.peers.polars_queries import query_revenue, write_text

    write_text(query_revenue(pl.LazyFrame(orders)), output)


def main(engine: str, path: str, output: str, workers: str, object_type: str) -> None:
    run_engine = {"mrfast": run_mrfast, "duckdb": run_duckdb, "polars": run_polars}[engine]
    run_engine(load_object(object_type, path), output, workers)


if __name__ == "__main__":
    main(*sys.argv[1:])
