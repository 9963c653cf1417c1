"""The revenue job with a batch_mapper. Input: `orders`, in any format."""

import pyarrow.compute as pc


def batch_mapper(orders):
    quantity = orders.column("quantity").cast("int64")
    amounts = pc.multiply(quantity, orders.column("price").cast("float64"))
    row_mask = pc.and_(pc.equal(orders.column("status"), "shipped"), pc.greater_equal(quantity, 3))
    return orders.column("store").filter(row_mask), amounts.filter(row_mask)


def combiner(store, amounts):
    yield store, sum(amounts)


def reducer(store, amounts):
    yield store, round(100 * sum(amounts))
