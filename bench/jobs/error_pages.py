"""Pages that fail, and how many clients saw each failure. Also counts each status."""

import re

LOG_PATTERN = re.compile(
    r'^(?P<host>[\d.]+) \S+ \S+ \[(?P<time>.*?)\] "(?P<method>[A-Z]+) (?P<path>\S+).*?" '
    r"(?P<status>\d+) (?P<size>\d+|-)"
)


def mapper(_, line):
    match = LOG_PATTERN.search(line)
    if not match:
        return
    request = match.groupdict()
    status = int(request["status"])
    yield "status " + request["status"], 1
    if status >= 400:
        yield (re.sub(r"^/wiki/", "", request["path"]), status), request["host"]


def reducer(key, values):
    if isinstance(key, str):
        yield key, sum(values)
    else:
        hosts = list(values)
        yield key, {"hits": len(hosts), "clients": len(set(hosts))}
