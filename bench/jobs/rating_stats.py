"""Mean, standard deviation and median of the ratings of each popular movie."""

import math

import mrfast


class RatingStats(mrfast.Job):
    min_ratings = 10
    separator = "\t"

    def mapper(self, _, line):
        fields = line.strip().split(self.separator)
        if len(fields) == 4:
            yield fields[1], float(fields[2])

    def reducer(self, movie, ratings):
        ratings = sorted(ratings)
        n = len(ratings)
        if n < self.min_ratings:
            return
        mean = sum(ratings) / n
        deviation = math.sqrt(sum((r - mean) ** 2 for r in ratings) / (n - 1))
        median = ratings[n // 2] if n % 2 else (ratings[n // 2 - 1] + ratings[n // 2]) / 2
        yield movie, (n, round(mean, 3), round(deviation, 3), median)
