"""The upper median of each key's amounts. No combiner applies."""


def mapper(_, line):
    key, amount = line.split("\t")
    yield key, int(amount)


def reducer(key, amounts):
    ordered = sorted(amounts)
    yield key, ordered[len(ordered) // 2]
