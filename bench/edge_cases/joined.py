"""Join the values of each key, in order. No combiner applies."""


def mapper(_, line):
    key, text = line.split("\t")
    yield key, text


def reducer(key, texts):
    yield key, " ".join(sorted(texts))
