"""Map-only: turn the valid rows of a sales CSV into JSON, and count the rest."""

import json

import mrfast

COLUMNS = ["date", "store", "product", "payment", "quantity", "price"]


def mapper(_, line):
    if line.startswith("date,"):
        return
    row = dict(zip(COLUMNS, line.split(",")))
    if not row["quantity"].isdigit():
        mrfast.count("missing quantity")
        return
    try:
        row["price"] = float(row["price"])
    except ValueError:
        mrfast.count("bad price")
        return
    row["quantity"] = int(row["quantity"])
    row["payment"] = row["payment"].strip().lower()
    mrfast.count("good rows")
    yield None, json.dumps(row)
