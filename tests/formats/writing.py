"""Writes pairs through a job, for the tests of output formats."""

import mrfast


def write_pairs(pairs, output, *, task_per_pair=False, **options):
    """Run a job that yields `pairs` into the directory `output`, and return that directory."""
    indices = output.parent / "indices"
    indices.write_text("".join(f"{index:07}\n" for index in range(len(pairs))))
    job = mrfast.Job(mapper=lambda _, line: [pairs[int(line)]])
    mrfast.run(job, indices, output=output, split_size=8 if task_per_pair else None, **options)
    return output
