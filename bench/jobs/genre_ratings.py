"""Map-side join: mean rating by genre, with the movie table loaded by each task."""

import csv

import mrfast


class GenreRatings(mrfast.Job):
    def mapper_init(self):
        self.genres = {}
        with open(mrfast.task().params["table"], encoding="utf-8") as f:
            for row in csv.DictReader(f):
                self.genres[row["movieId"]] = row["genres"].split("|")

    def mapper(self, _, line):
        _user, movie, rating, _time = line.split("\t")
        if movie not in self.genres:
            mrfast.count("unknown movies")
            return
        for genre in self.genres[movie]:
            yield genre, (int(rating), 1)

    def combiner(self, genre, values):
        yield genre, self.sum_ratings(values)

    def reducer(self, genre, values):
        total, count = self.sum_ratings(values)
        yield genre, "{:.3f} from {} ratings".format(total / count, count)

    def sum_ratings(self, values):
        total = count = 0
        for stars, n in values:
            total += stars
            count += n
        return total, count
