"""Keep the lines of failed requests. No shuffle."""


def mapper(_, line):
    if '" 500 ' in line:
        yield line, None
