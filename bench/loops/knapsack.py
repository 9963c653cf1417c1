"""Histogram of the best load of a van for each list of `weight:value` parcels (0/1 knapsack)."""

CAPACITY = 200


def compute_best_value(parcels, capacity):
    best = [0] * (capacity + 1)
    for weight, value in parcels:
        for load in range(capacity, weight - 1, -1):
            best[load] = max(best[load], best[load - weight] + value)
    return best[capacity]


def mapper(_, line):
    parcels = [tuple(map(int, parcel.split(":"))) for parcel in line.split()]
    yield compute_best_value(parcels, CAPACITY) // 100 * 100, 1


def reducer(value, counts):
    yield value, sum(counts)
