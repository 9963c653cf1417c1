import pytest

import mrfast
from mrfast.storage.remote.stores import get_store
from tests.interop import servers
from tests.storage.checks import JOB, TEXT, StoreChecks, read_remote_parts, upload_file
from tests.support import read_parts


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory):
    with servers.start_hdfs(tmp_path_factory.mktemp("hdfs")) as server:
        yield server


@pytest.fixture
def root(hdfs, tmp_path):
    get_store(hdfs.url).create_directory(url := f"{hdfs.url}/{tmp_path.name}")
    return url


class TestHdfs(StoreChecks):
    def check_preferred_hosts(self, preferred):
        assert preferred == {"127.0.0.1"}


def test_job_succeeds_with_one_datanode_stopped(hdfs, root, write_file, tmp_path):
    mrfast.run(JOB, write_file("in.txt", TEXT), output=tmp_path / "out")
    url = upload_file(f"{root}/in.txt", TEXT)
    hdfs.stop_datanode()
    result = mrfast.run(JOB, url, output=f"{root}/out", tmp_dir=f"{root}/tmp", split_size="1M")
    assert read_remote_parts(f"{root}/out") == read_parts(tmp_path / "out")
    assert result.counters["NUM_FAILED_MAPS"] == 0
    hdfs.stop_datanode()
    with pytest.raises(mrfast.JobError, match=r"failed 4 times.*could not read .*/in\.txt"):
        mrfast.run(JOB, url)
