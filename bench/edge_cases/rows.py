"""Turn each log line into a typed row. No shuffle, so the output is most of the work."""


def mapper(_, line):
    fields = line.split(" ")
    yield fields[0], (fields[6], int(fields[8]), int(fields[9]) / 8)
