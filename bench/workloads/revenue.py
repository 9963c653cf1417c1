"""Revenue by store, of the larger orders that were shipped. Input: `orders`, in any format."""


def mapper(_, order):
    if order["status"] == "shipped" and int(order["quantity"]) >= 3:
        yield order["store"], int(order["quantity"]) * float(order["price"])


def combiner(store, amounts):
    yield store, sum(amounts)


def reducer(store, amounts):
    yield store, round(100 * sum(amounts))
