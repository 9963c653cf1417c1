"""The revenue job on orders whose fields are in nested objects. Input: `orders-nested`."""


def mapper(_, order):
    sale, item = order["sale"], order["item"]
    if sale["status"] == "shipped" and item["quantity"] >= 3:
        yield sale["store"], item["quantity"] * item["price"]


def combiner(store, amounts):
    yield store, sum(amounts)


def reducer(store, amounts):
    yield store, round(100 * sum(amounts))
