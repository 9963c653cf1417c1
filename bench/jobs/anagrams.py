"""Groups of words that are anagrams of each other."""


def mapper(_, line):
    for word in line.lower().split():
        if len(word) > 3 and word.isalpha():
            yield "".join(sorted(word)), word


def reducer(letters, words):
    unique = sorted(set(words))
    if len(unique) > 1:
        yield letters, unique
