"""Classifies sensor series by the nearest template under dynamic time warping."""

import math

TEMPLATES = {
    "ramp": [index / 8 - 1 for index in range(16)],
    "step": [-0.5] * 8 + [0.5] * 8,
    "wave": [math.sin(index * math.pi / 4) for index in range(16)],
}


def compute_dtw_distance(series, template):
    previous = [0.0] + [math.inf] * len(template)
    for sample in series:
        current = [math.inf] * (len(template) + 1)
        for j, expected in enumerate(template, 1):
            cost = (sample - expected) ** 2
            current[j] = cost + min(previous[j], current[j - 1], previous[j - 1])
        previous = current
    return math.sqrt(previous[-1])


def mapper(_, line):
    series = [float(field) for field in line.split(",")]
    distances = {
        name: compute_dtw_distance(series, template) for name, template in TEMPLATES.items()
    }
    yield min(distances, key=distances.get), 1


def reducer(name, counts):
    yield name, sum(counts)
