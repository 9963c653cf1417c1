"""A one-step job file on PySpark's local master.

Usage: JOB INPUT OUTPUT WORKERS. The mapper gets no offsets.
"""

import operator
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator

from pyspark import SparkConf, SparkContext

from bench.peers.python_job import Pair, format_pairs, load_steps


def main(job: str, path: str, output: str, workers: str) -> None:
    def map_partition(lines: Iterable[str]) -> Iterable[Pair]:
        return load_steps(job)[0].group_records((None, line) for line in lines).items()

    def reduce_partition(groups: Iterable[Pair]) -> Iterator[str]:
        step = load_steps(job)[0]
        for key, values in groups:
            yield from format_pairs(step.reduce_group(key, values)).split("\n")[:-1]

    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    conf = SparkConf().setMaster(f"local[{workers}]").setAppName("bench")
    conf.set("spark.ui.enabled", "false").set("spark.local.dir", tempfile.gettempdir())
    conf.set("spark.driver.memory", "4g")
    with SparkContext(conf=conf) as spark:
        groups = (
            spark.textFile(f"file://{path}").mapPartitions(map_partition).reduceByKey(operator.iadd)
        )
        # Cached, because sortByKey reads its input twice more to choose the key ranges.
        groups.cache().sortByKey().mapPartitions(reduce_partition).saveAsTextFile(
            f"file://{output}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
