"""One key with every line as a value. Input: `records`. Nothing combines, and values must stream."""


def mapper(_, line):
    yield "all", line


def reducer(key, lines):
    count, greatest = 0, ""
    for line in lines:
        count += 1
        greatest = max(greatest, line)
    yield count, greatest
