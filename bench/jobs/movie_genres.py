"""Movies by genre and decade, from a CSV with quoted titles."""

import csv


def mapper(_, line):
    movie_id, title, genres = next(csv.reader([line]))
    if movie_id == "movieId":
        return
    year = int(title[title.rfind("(") + 1 : -1])
    for genre in genres.split("|"):
        yield f"{genre} {year // 10 * 10}s", 1


def reducer(key, counts):
    yield key, sum(counts)
