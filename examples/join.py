"""Join each order to its user's city. Sorted values put the user before the orders.

mrfast run examples/join.py examples/data/orders.csv examples/data/users.csv
"""

import mrfast

USER, ORDER = 0, 1

sort_values = True


def mapper(offset, line):
    user, detail = line.split(",")
    row_type = USER if mrfast.task().input_file.endswith("users.csv") else ORDER
    yield user, (row_type, detail)


def reducer(user, rows):
    city = "unknown"
    for row_type, detail in rows:
        if row_type == USER:
            city = detail
        else:
            yield detail, city
