"""Each user's first day, longest break in days, and last three liked movies. Secondary sort."""

import time

sort_values = True


def mapper(_, line):
    user, movie, rating, timestamp = (int(field) for field in line.split("\t"))
    yield user, (timestamp, movie, rating)


def reducer(user, events):
    first, _, _ = next(events)
    previous = first
    longest = 0
    liked = []
    for timestamp, movie, rating in events:
        longest = max(longest, timestamp - previous)
        previous = timestamp
        if rating >= 4:
            liked.append(str(movie))
    yield (
        user,
        (time.strftime("%Y-%m-%d", time.gmtime(first)), longest // 86400, " ".join(liked[-3:])),
    )
