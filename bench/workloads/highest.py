"""The highest temperature by station. Input: `weather`, in a format that gives keys and values."""


def mapper(station, reading):
    yield station, float(reading)


def reducer(station, degrees):
    yield station, max(degrees)


combiner = reducer
