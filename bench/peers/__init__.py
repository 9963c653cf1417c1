"""The programs that mrfast is compared with, each run as `python -m bench.peers.NAME`."""

from collections.abc import Sized

# The pattern of the weblog job for status 200. Both SQL engines are faster when they filter
# with this pattern and then split than when they capture groups.
STATUS_200_PATTERN = r'^\S+ \S+ \S+ \[[^\]]+\] "\w+ \S+ [^"]*" 200 \d+'
# Neither SQL engine writes these codecs, so its text is piped to these commands, at mrfast's level.
COMPRESSORS = {"bzip2": ["bzip2"], "xz": ["xz", "-1", "-T0"], "lz4": ["lz4"]}
# The forms in which a Python program can receive a result.
RESULT_TYPES = "pairs", "to_arrow", "to_pandas"


def write_length(rows: Sized, output: str) -> None:
    """Write `len(rows)` as the output of a case whose result is a Python object."""
    with open(output, "w") as file:
        print(len(rows), file=file)
