"""Resolves jars from Maven Central into Maven's local repository."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build" / "interop"
HADOOP_CLIENT = (
    "org.apache.hadoop:hadoop-client-api:3.5.0",
    "org.apache.hadoop:hadoop-client-runtime:3.5.0",
)

_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:2.8:build-classpath"
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>mrfast</groupId><artifactId>interop</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


def resolve_classpath(*coordinates):
    """Return the class path of `coordinates` (`group:artifact:version`) and their dependencies."""
    pom = _POM.format(
        "".join(_DEPENDENCY.format(*coordinate.split(":")) for coordinate in coordinates)
    )
    cache_path = BUILD / f"classpath-{hashlib.sha256(pom.encode()).hexdigest()[:16]}"
    if not cache_path.exists() or not all(
        map(os.path.exists, cache_path.read_text().split(os.pathsep))
    ):
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as directory:
            Path(directory, "pom.xml").write_text(pom)
            command = ["mvn", "--batch-mode", "--quiet", _GOAL, "-Dmdep.outputFile=classpath"]
            subprocess.run(command, cwd=directory, check=True)
            Path(directory, "classpath").replace(cache_path)
    return cache_path.read_text()
