"""The real Hadoop, on its local runner and file system."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.interop.maven import HADOOP_CLIENT, resolve_classpath

# The streaming jar is the latest available version, and is compatible with the newer client.
STREAMING = "org.apache.hadoop:hadoop-streaming:3.4.2"
# Libraries that a Hadoop installation would provide.
LIBRARIES = (
    "commons-cli:commons-cli:1.5.0",
    "org.lz4:lz4-java:1.8.0",
    "org.slf4j:slf4j-simple:1.7.36",
)
_SITE = """<configuration>
<property><name>hadoop.tmp.dir</name><value>{0}</value></property>
<property><name>fs.file.impl.disable.cache</name><value>true</value></property>
<property><name>mapreduce.jobtracker.staging.root.dir</name><value>{0}/staging</value></property>
<property><name>mapreduce.client.completion.pollinterval</name><value>20</value></property>
<property><name>mapreduce.client.progressmonitor.pollinterval</name><value>20</value></property>
<property><name>mapreduce.task.io.sort.mb</name><value>8</value></property>
</configuration>"""


def resolve_streaming_classpath():
    return resolve_classpath(*HADOOP_CLIENT, STREAMING, *LIBRARIES)


class Hadoop:
    def __init__(self, process, working_directory, log_path):
        self._process = process
        self.working_directory = working_directory
        self._log_path = log_path

    def send_request(self, *fields):
        self._process.stdin.write(" ".join(str(field).encode().hex() for field in fields) + "\n")
        self._process.stdin.flush()
        reply = self._process.stdout.readline()
        assert reply, self.read_log()
        return [bytes.fromhex(field).decode() for field in reply.rstrip("\n").split(" ")]

    def read_log(self):
        return self._log_path.read_text(errors="replace")[-4000:]


@contextmanager
def start_hadoop(parent):
    working_directory, hadoop_directory = parent / "current", parent / "hadoop"
    working_directory.mkdir()
    hadoop_directory.mkdir()
    for name in ("core-site.xml", "mapred-site.xml"):
        (hadoop_directory / name).write_text(_SITE.format(hadoop_directory))
    class_path = os.pathsep.join((str(hadoop_directory), resolve_streaming_classpath()))
    java = [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        f"-Djava.io.tmpdir={hadoop_directory}",
    ]
    command = [*java, "-cp", class_path, Path(__file__).with_name("Hadoop.java")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # Java encodes a program's arguments by the locale.
    environment = {**os.environ, "LC_ALL": "C.UTF-8"}
    with (
        open(hadoop_directory / "log", "wb") as log,
        subprocess.Popen(
            command, cwd=working_directory, env=environment, stderr=log, **pipes
        ) as process,
    ):
        try:
            yield Hadoop(process, working_directory, hadoop_directory / "log")
        finally:
            process.kill()
