"""Select two columns of a log. No shuffle."""


def mapper(_, line):
    fields = line.split(" ")
    yield fields[0], fields[6]
