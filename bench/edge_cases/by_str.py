"""Sum `key<TAB>amount` lines by their key."""


def mapper(_, line):
    key, amount = line.split("\t")
    yield key, int(amount)


def reducer(key, amounts):
    yield key, sum(amounts)


combiner = reducer
