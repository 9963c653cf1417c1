"""Hadoop Streaming on its local runner. The first run fetches the jars.

Usage: WORKERS, then the arguments of the streaming jar.
"""

import importlib
import os
import sys

if __name__ == "__main__":
    workers, *arguments = sys.argv[1:]
    classpath = importlib.import_module("tests.interop.hadoop").resolve_streaming_classpath()
    properties = {
        "mapreduce.local.map.tasks.maximum": workers,
        "mapreduce.local.reduce.tasks.maximum": workers,
        # The default poll interval would add up to a second to the measured time.
        "mapreduce.client.progressmonitor.pollinterval": 20,
        "hadoop.tmp.dir": os.environ["TMPDIR"],
    }
    options = [f"-D{name}={value}" for name, value in properties.items()]
    main_class = "org.apache.hadoop.streaming.HadoopStreaming"
    os.execvp("java", ["java", "-cp", classpath, main_class, *options, *arguments])
