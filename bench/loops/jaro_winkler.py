"""The closest name of a watch list for each word, by Jaro-Winkler similarity."""

WATCH_LIST = ["anderson", "martinez", "thompson", "lee", "rossi", "nakamura", "ostertag", "haines"]
MIN_SIMILARITY = 0.75


def compute_jaro(first, second):
    window = max(max(len(first), len(second)) // 2 - 1, 0)
    first_matched = [False] * len(first)
    second_matched = [False] * len(second)
    match_count = 0
    for i, char in enumerate(first):
        for j in range(max(0, i - window), min(i + window + 1, len(second))):
            if not second_matched[j] and second[j] == char:
                first_matched[i] = second_matched[j] = True
                match_count += 1
                break
    if match_count == 0:
        return 0.0
    transposition_count = 0
    j = 0
    for i in range(len(first)):
        if first_matched[i]:
            while not second_matched[j]:
                j += 1
            if first[i] != second[j]:
                transposition_count += 1
            j += 1
    in_order = (match_count - transposition_count // 2) / match_count
    return (match_count / len(first) + match_count / len(second) + in_order) / 3


def compute_jaro_winkler(first, second):
    similarity = compute_jaro(first, second)
    prefix_length = 0
    for first_char, second_char in zip(first[:4], second[:4]):
        if first_char != second_char:
            break
        prefix_length += 1
    return similarity + 0.1 * prefix_length * (1 - similarity)


def mapper(_, line):
    for word in line.lower().split():
        similarity, name = max((compute_jaro_winkler(word, name), name) for name in WATCH_LIST)
        if similarity >= MIN_SIMILARITY:
            yield name, 1


def reducer(name, counts):
    yield name, sum(counts)
