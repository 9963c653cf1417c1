"""Revenue by store from a Parquet file, by the row and by the batch.

python examples/parquet_sales.py
"""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import mrfast

SALES = {
    "store": ["Lisbon", "Osaka", "Lisbon", "Osaka"],
    "quantity": [2, 1, 4, 3],
    "price": [1.5, 20.0, 2.0, 0.5],
}


def mapper(row_index, sale):
    yield sale["store"], sale["quantity"] * sale["price"]


def batch_mapper(sales):
    return sales["store"], pc.multiply(sales["quantity"], sales["price"])


def sum_amounts(store, amounts):
    yield store, sum(amounts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sales.parquet")
        pq.write_table(pa.table(SALES), path)
        by_row = mrfast.Job(mapper=mapper, combiner=sum_amounts, reducer=sum_amounts)
        by_batch = mrfast.Job(batch_mapper=batch_mapper, combiner=sum_amounts, reducer=sum_amounts)
        print(dict(mrfast.run(by_row, path)))
        print(mrfast.run(by_batch, path).to_arrow(columns=["store", "revenue"]).to_pydict())
