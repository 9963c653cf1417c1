"""Count Russian words, excluding stop words."""

STOP_WORDS = frozenset(
    ["и", "в", "во", "не", "что", "он", "на", "я", "с", "со", "как", "а", "да", "же", "бы"]
)


def mapper(_, line):
    for token in line.split():
        word = token.strip(".,!?«»").lower().replace("ё", "е")
        if word and word not in STOP_WORDS:
            yield word, 1


def reducer(word, counts):
    yield word, sum(counts)


combiner = reducer
