"""A real HDFS and a real S3 server, on loopback. Each stops when its `with` block exits."""

import getpass
import json
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.interop.maven import BUILD, HADOOP_CLIENT, resolve_classpath
from tests.support import wait_until

ACCESS_KEY, SECRET_KEY = "mrfast-test", "not-a-real-secret"
BUCKET = "bucket"


@contextmanager
def _start_server(command, log, **keywords):
    command = ["setpriv", "--pdeathsig", "KILL", *command]  # no server outlives a killed pytest
    with (
        open(log, "wb") as log_file,
        subprocess.Popen(command, stderr=log_file, **keywords) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _check_loopback(process):
    listening = [c for c in psutil.Process(process.pid).net_connections() if not c.raddr]
    assert {connection.laddr.ip.removeprefix("::ffff:") for connection in listening} == {
        "127.0.0.1"
    }


class Hdfs:
    def __init__(self, process, port):
        self._process = process
        self.url = f"webhdfs://{getpass.getuser()}@127.0.0.1:{port}"

    def stop_datanode(self):
        print(file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "stopped\n"


@contextmanager
def start_hdfs(directory):
    jars = resolve_classpath(
        *HADOOP_CLIENT,
        "org.apache.hadoop:hadoop-client-minicluster:3.5.0",
        "org.junit.jupiter:junit-jupiter-api:5.13.3",
    )
    source, log = Path(__file__).with_name("MiniHdfs.java"), directory / "hdfs.log"
    command = ["java", "-XX:TieredStopAtLevel=1", "-Xmx1g", "-cp", jars, source, directory / "data"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with _start_server(command, log, cwd=directory, **pipes) as process:
        lines = (line for line in process.stdout if line.strip().isdecimal())
        port = next(lines, None)
        assert port, log.read_text()
        _check_loopback(process)
        yield Hdfs(process, int(port))


def _ensure_seaweedfs():
    """Return the SeaweedFS executable on PATH, or else install it from conda-forge."""
    installed = BUILD / "seaweedfs" / "bin" / "weed"
    if not (shutil.which("weed") or installed.exists()):
        assert shutil.which("micromamba"), "install SeaweedFS, or micromamba to fetch it"
        create = "micromamba", "create", "-qy", "-c", "conda-forge", "-p", BUILD / "seaweedfs"
        subprocess.run([*create, "seaweedfs"], check=True)
    return shutil.which("weed") or installed


def _find_free_ports(names):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {
            name: listener.getsockname()[1] for name, listener in zip(names, sockets, strict=True)
        }


@contextmanager
def start_s3(directory):
    """Yield the environment variables that direct S3 clients to this server only."""
    from pyarrow.fs import S3FileSystem

    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = "master", "volume", "filer", "s3"
    ports = _find_free_ports(
        [f"{name}.port{suffix}" for name in services for suffix in ("", ".grpc")]
    )
    options = {
        **ports,
        "dir": directory,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        # The default Raft implementation takes 15 s to elect a leader.
        "master.raftHashicorp": "true",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 32,
        "filer.localSocket": directory / "filer",
        "s3": "true",
        "s3.config": directory / "s3.json",
        "s3.localSocket": directory / "s3",
        "s3.port.iceberg": 0,
    }
    command = [
        _ensure_seaweedfs(),
        "server",
        *(f"-{name}={value}" for name, value in options.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with _start_server(
        command, directory / "s3.log", cwd=directory, stdout=subprocess.DEVNULL
    ) as process:

        def is_listening():
            assert process.poll() is None, (directory / "s3.log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

        wait_until(is_listening, 60)
        _check_loopback(process)
        S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region="us-east-1",
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        ).create_dir(BUCKET)
        yield {
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
        }
