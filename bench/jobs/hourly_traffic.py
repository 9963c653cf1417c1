"""Requests and megabytes by weekday and hour."""

from datetime import datetime


def mapper(_, line):
    parts = line.split()
    try:
        when = datetime.strptime(parts[3][1:], "%d/%b/%Y:%H:%M:%S")
        size = int(parts[-1])
    except (IndexError, ValueError):
        return
    yield (when.strftime("%A"), when.hour), size


def reducer(slot, sizes):
    sizes = list(sizes)
    yield "%s %02d:00" % slot, "%d requests, %.2f MB" % (len(sizes), sum(sizes) / 1024 / 1024)
