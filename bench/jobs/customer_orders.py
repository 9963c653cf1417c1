"""Reduce-side join of customers and their orders."""


def mapper(_, line):
    fields = line.split("|")
    if fields[0] == "C":
        yield int(fields[1]), ("customer", fields[2], fields[3])
    else:
        yield int(fields[2]), ("order", fields[3], float(fields[4]))


def reducer(customer_id, records):
    name = country = None
    orders = []
    for record in records:
        if record[0] == "customer":
            _, name, country = record
        else:
            orders.append(record[1:])
    if name is None or not orders:
        return
    total = sum(amount for _, amount in orders)
    yield customer_id, [name, country, len(orders), round(total, 2), max(orders)[0]]
