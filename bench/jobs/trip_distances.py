"""The ten days with the highest taxi fare per kilometre."""

import heapq
from datetime import datetime
from math import asin, cos, radians, sin, sqrt

import mrfast


def compute_haversine(lat1, lon1, lat2, lon2):
    lat1, lon1, lat2, lon2 = map(radians, [lat1, lon1, lat2, lon2])
    a = sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371 * asin(sqrt(a))


class HighestFareDays(mrfast.Job):
    def mapper(self, _, line):
        started, *numbers = line.split(",")
        lat1, lon1, lat2, lon2, fare = map(float, numbers)
        km = compute_haversine(lat1, lon1, lat2, lon2)
        if km < 0.5:
            mrfast.count("short trips")
        else:
            yield datetime.fromisoformat(started).date().isoformat(), (km, fare)

    def reducer_init(self):
        self.top = []

    def reducer(self, day, trips):
        kms, fares = zip(*trips)
        heapq.heappush(self.top, (sum(fares) / sum(kms), day))
        if len(self.top) > 10:
            heapq.heappop(self.top)

    def reducer_final(self):
        for rate, day in sorted(self.top, reverse=True):
            yield day, round(rate, 4)
