"""The public names of mrjob's modules, compared with those of the real mrjob."""

import bz2
import gzip
import importlib
import inspect
import io
import os
import sys
import zipfile
from datetime import timedelta  # noqa: F401 (EXPRESSIONS use it)
from types import SimpleNamespace

import pytest

from mrfast.mrjob import cat, util
from mrfast.mrjob._adapter.aliases import SUBMODULES
from tests.mrjob.test_mrjob_differential import pytestmark as requires_real_mrjob
from tests.support import run_cli

# These names belong to mrjob.conf files and Spark, which are not supported.
UNSUPPORTED_NAMES = {
    *["ClearedValue", "dump_mrjob_conf", "find_mrjob_conf", "load_opts_from_mrjob_conf"],
    *["load_opts_from_mrjob_confs", "MRJob.run_spark", "MRJob.spark_args"],
    *[f"{name}Step.description" for name in ("Jar", "Spark", "SparkJar", "SparkScript")],
}
STDERR = b"reporter:counter:g,n,2\r\nreporter:status:caf\xe9\nreporter:counter:g,n,-5\nother\nx"
VERSIONS = ["0.18", "0.20.2", "0.21", "0.23.1", "1", "1.0.3", "2", "2.0", "2.10.1", "3.3-amzn"]
EXPRESSIONS = [
    "[parse.is_uri(uri) for uri in URIS], [parse.is_s3_uri(uri) for uri in URIS]",
    "[parse.to_uri(uri) for uri in URIS], [tuple(parse.urlparse(uri)) for uri in URIS]",
    "parse.parse_s3_uri('s3a://bucket/a/b/'), parse.parse_s3_uri('s3://bucket/')",
    "parse.parse_s3_uri('s3://bucket')",
    "parse.parse_mr_job_stderr(STDERR)",
    "parse.parse_mr_job_stderr(io.BytesIO(STDERR), {'g': {'n': 1}, 'h': {}})",
    "util.safeeval(b'[1, {2: None}, set(range(3)), True]')",
    "util.safeeval('a + b', {'a': 1}, {'b': 2})",
    "util.safeeval('open(\"absent\")')",
    "list(util.unique('abacb')), len(util.random_identifier()), util.which('sh')",
    "[util.strip_microseconds(timedelta(seconds=value)) for value in (1.5, -1.5)]",
    "[compat.translate_jobconf(name, version) for name in NAMES for version in VERSIONS]",
    "[compat.translate_jobconf_for_all_versions(name) for name in NAMES]",
    "[compat.translate_jobconf_dict({name: 1}, v) for name in NAMES for v in (None, '1.0', '2.7')]",
    "compat.translate_jobconf_dict({name: name for name in NAMES})",
    "[(compat.uses_yarn(version), compat.version_gte(version, '2.9')) for version in VERSIONS]",
    "[compat.map_version(version, {'2.9': 'b', '0.21': 'a'}) for version in VERSIONS]",
    "compat.translate_jobconf('a', None)",
    "conf.combine_values(1, 0, None), conf.combine_cmds(['a'], 'b \"c d\"'), conf.combine_cmds()",
    "conf.combine_envs({'PATH': 'a', 'X': '1'}, None, {'PATH': 'b', 'X': '2'})",
    "conf.combine_jobconfs({'a': 1, 'b': 2}, {'b': None, 'c': True, 'd': 'X'})",
    "conf.combine_paths('a', '~/b', None), conf.combine_path_lists(['/bin/s[h]'], None, 'absent*')",
    "conf.combine_opts({'a': conf.combine_lists}, {'a': [1], 'b': 1}, None, {'a': [2], 'b': 2})",
    "b''.join(cat.decompress(io.BytesIO(gzip.compress(STDERR)), 'a.gz', 7))",
    "b''.join(cat.decompress([bz2.compress(STDERR)], 'a.bz2')), cat.is_compressed('a.zip')",
    "list(cat.decompress(io.BytesIO(STDERR), 'a')), list(cat.to_chunks(io.BytesIO(STDERR), 9))",
    "py2.pathname2url('/a b'), py2.urlopen, job.MRJob([]).libjars(), job.MRJob([]).steps()",
    "job.MRJob([]).mapper_init()",
    "[step.MRStep(reducer_cmd=['wc', 'a b'], jobconf={'a': 1}).description(n) for n in (0, 1)]",
    "step.MRStep(mapper_raw=len, combiner=len, combiner_pre_filter='cat').description(1)",
]


def evaluate_expression(package, expression):
    modules = {name: importlib.import_module(f"{package}.{name}") for name in SUBMODULES}
    constants = {
        "URIS": ["s3://b/k#f", "s3://b", "hdfs:///a", "a b/é.txt", "/a/", "://a", "file:a"],
        "NAMES": ["mapred.reduce.tasks", "mapreduce.job.reduces", "map.input.file", "my.name"],
    }
    try:
        return eval(expression, {**globals(), **modules, **constants})
    except (ValueError, TypeError, NameError, NotImplementedError) as error:
        return type(error)


@requires_real_mrjob
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_result_equals_that_of_mrjob(expression):
    expected = evaluate_expression("mrjob", expression)
    assert evaluate_expression("mrfast.mrjob", expression) == expected


@requires_real_mrjob
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("submodule", SUBMODULES)
def test_public_names_of_mrjob_exist(submodule):
    real, replacement = (
        importlib.import_module(f"{p}.{submodule}") for p in ("mrjob", "mrfast.mrjob")
    )
    defined = {
        name: value
        for name, value in vars(real).items()
        if name[0] != "_" and getattr(value, "__module__", None) == real.__name__
    }
    assert defined
    missing = {name for name in defined if not hasattr(replacement, name)}
    for name in defined.keys() - missing:
        if inspect.isclass(defined[name]):
            attributes = set(dir(defined[name])) - set(dir(getattr(replacement, name)))
            missing |= {f"{name}.{attribute}" for attribute in attributes if attribute[0] != "_"}
    assert missing <= UNSUPPORTED_NAMES


@pytest.mark.parametrize("package", ["mrjob", "mrfast.mrjob"])
def test_submodules_are_attributes_of_the_package(package, write_file):
    script = write_file(
        "script.py",
        f"""
        import importlib.util
        import {package} as mrjob
        from {package}.job import MRJob

        assert importlib.util.find_spec("{package}")
        assert not hasattr(mrjob, "absent")

        class Job(MRJob):
            OUTPUT_PROTOCOL = mrjob.protocol.RawProtocol

            def mapper(self, _, line):
                uri = mrjob.util.safeeval(line)[0]
                yield mrjob.parse.parse_s3_uri(uri)[0], mrjob.compat.jobconf_from_env("a.b")

        if __name__ == "__main__":
            Job.run()
        """,
    )
    process = run_cli("run", script, write_file("in", "['s3://bucket/key']\n"), "-D", "a.b=c")
    assert (process.returncode, process.stdout) == (0, b"bucket\tc\n"), process.stderr


def test_script_accepts_input_compression(write_file):
    script = write_file(
        "script.py",
        """
        from mrjob.job import MRJob

        class Job(MRJob):
            def mapper(self, _, line):
                yield line, 1
        """,
    )
    process = run_cli(
        "run", script, write_file("in", gzip.compress(b"a\n")), "--input-compression", "gzip"
    )
    assert (process.returncode, process.stdout) == (0, b'"a"\t1\n'), process.stderr


@pytest.mark.parametrize(("suffix", "compress"), [(".gz", gzip.compress), (".bz2", bz2.compress)])
def test_decompress_reads_all_members_and_detects_truncation(suffix, compress):
    data = compress(b"first ") + compress(b"second")
    for bufsize in (1, 1000):
        assert b"".join(cat.decompress(io.BytesIO(data), suffix, bufsize)) == b"first second"
    with pytest.raises(EOFError):
        list(cat.decompress([data[:-3]], suffix))


def test_zip_dir_and_unarchive_round_trip(write_file, tmp_path):
    write_file("source/sub/kept.txt", "kept")
    write_file("source/skipped.log", "skipped")
    archive = tmp_path / "archive.zip"
    util.zip_dir(tmp_path / "source", archive, lambda path: path.endswith(".txt"), "prefix")
    with zipfile.ZipFile(archive) as opened:
        assert opened.namelist() == ["prefix/sub/kept.txt"]
    util.unarchive(archive, tmp_path / "extracted")
    assert (tmp_path / "extracted/prefix/sub/kept.txt").read_text() == "kept"
    with pytest.raises(OSError, match="neither a tar nor a zip"):
        util.unarchive(tmp_path / "source/skipped.log", tmp_path / "extracted")


def test_context_managers_restore_process_state(tmp_path):
    def get_state():
        return os.getcwd(), dict(os.environ), list(sys.path), sys.stdout

    before = get_state()
    with util.save_cwd(), util.save_current_environment(), util.save_sys_path():
        os.chdir(tmp_path)
        os.environ["ADDED"] = os.environ.pop("PATH")
        sys.path.append("added")
        with util.save_sys_std():
            sys.stdout = SimpleNamespace()
    assert get_state() == before
