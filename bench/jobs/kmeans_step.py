"""One iteration of k-means on the start coordinates of taxi trips."""

import math

CENTROIDS = [
    (40.64, -73.82),
    (40.68, -73.97),
    (40.71, -74.01),
    (40.76, -73.98),
    (40.77, -73.87),
    (40.85, -73.93),
]


def compute_distance(a, b):
    return math.sqrt(sum((x - y) ** 2 for x, y in zip(a, b)))


def mapper(_, line):
    point = [float(x) for x in line.split(",")[1:3]]
    distances = [compute_distance(point, centroid) for centroid in CENTROIDS]
    yield distances.index(min(distances)), point


def reducer(cluster, points):
    sums = [0.0, 0.0]
    n = 0
    for point in points:
        for i, x in enumerate(point):
            sums[i] += x
        n += 1
    yield cluster, [round(s / n, 6) for s in sums]
