"""Count the domains of mail addresses.

mrfast run examples/mail_domains.py examples/data/mail.txt
"""

import re

DOMAIN = re.compile(r"[\w.+-]+@([\w-]+(?:\.[\w-]+)+)")


def mapper(offset, line):
    for domain in DOMAIN.findall(line):
        yield domain.lower(), 1


def reducer(domain, counts):
    yield domain, sum(counts)
