import pytest

import mrfast
from tests.interop import servers
from tests.storage.checks import StoreChecks, read_file, upload_file
from tests.support import make_child_environment, run_cli


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with (
        servers.start_s3(tmp_path_factory.mktemp("s3")) as variables,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@pytest.fixture
def root(server, tmp_path):
    return f"s3://{servers.BUCKET}/{tmp_path.name}"


class TestS3(StoreChecks):
    pass


def test_secret_key_is_absent_from_stderr_and_report(root, write_file):
    url, job = upload_file(f"{root}/in.txt", b"a\n"), write_file("job.py", "reducers = 1")
    process = run_cli("run", job, url, "-o", f"{root}/out", "-v")
    assert process.returncode == 0
    assert servers.SECRET_KEY not in process.stderr + read_file(f"{root}/out/_report.json").decode()
    rejected = run_cli("run", job, url, env=make_child_environment(AWS_SECRET_ACCESS_KEY="hunter2"))
    assert (rejected.returncode, url in rejected.stderr) == (2, True)
    assert "hunter2" not in rejected.stderr


def test_multipart_upload_and_copy_preserve_content(root, write_file, monkeypatch):
    for name in ("MAX_COPY_BYTES", "MIN_COPY_PART_BYTES", "MIN_UPLOAD_PART_BYTES"):
        monkeypatch.setattr(f"mrfast.storage.remote.s3.{name}", 5 << 20)
    line = b"0123456789abcdef" * (700 << 10)
    mrfast.run(mrfast.Job(), write_file("in.txt", line), output=f"{root}/out")
    assert read_file(f"{root}/out/part-00000") == b"0\t" + line + b"\n"
