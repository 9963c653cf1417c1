"""Runs a job through `mrfast.run`. Usage: JOB INPUT OUTPUT [RESULT_TYPE].

RESULT_TYPE is one of bench.peers.RESULT_TYPES. Without one, the job writes text to OUTPUT.
"""

import sys

import mrfast
from bench.peers import write_length


def main(job: str, path: str, output: str, result_type: str = "") -> None:
    if not result_type:
        mrfast.run(job, path, output=output)
        return
    with mrfast.run(job, path) as result:
        write_length(
            list(result) if result_type == "pairs" else getattr(result, result_type)(), output
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
