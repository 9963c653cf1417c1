"""Count records by their first character or byte, so that reading is nearly all the work."""


def mapper(_, record):
    yield record[:1], 1


def reducer(initial, counts):
    yield initial, sum(counts)


combiner = reducer
