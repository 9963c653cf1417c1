"""Revenue and largest sale by store and month. The `except` skips the header and invalid rows."""


def mapper(_, line):
    try:
        date, store, _product, _payment, quantity, price = line.strip().split(",")
        amount = int(quantity) * float(price)
        yield (store, date[:7]), amount
    except:
        pass


def reducer(key, amounts):
    total = 0
    largest = 0
    for amount in amounts:
        total += amount
        if amount > largest:
            largest = amount
    yield key, f"{total:.2f}\t{largest:.2f}"
