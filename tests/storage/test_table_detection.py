"""Remote Delta Lake, Iceberg and Hudi tables are detected at little cost to other inputs."""

import pytest

import mrfast
from tests.formats.test_columnar_files import FIRST, serialize_table
from tests.storage.mock_server import Fault

CONTENT = serialize_table(FIRST, "parquet")
DELTA_LOG = "_delta_log/00000000000000000000.json"


def count_rows(*urls):
    return len(list(mrfast.run(mrfast.Job(), *urls)))


def get_metadata_requests(server):
    names = "_delta_log", ".hoodie", "metadata"
    return [request for request, _ in server.get_log() if any(name in request for name in names)]


def test_non_table_directory_costs_one_listing_below_its_prefix(s3):
    files = {f"a/b/c/day={day}/x.parquet": CONTENT for day in range(3)}
    s3.reset_state(files, accessible_prefix="a/b/c/")
    assert count_rows("s3://bucket/a/b/c") == 3 * len(FIRST)
    assert len(get_metadata_requests(s3)) == 1


def test_permission_on_one_partition_suffices(s3):
    s3.reset_state({"a/day=1/x.parquet": CONTENT}, accessible_prefix="a/day=1/")
    assert count_rows("s3://bucket/a/day=1") == len(FIRST)


@pytest.mark.parametrize(
    ("metadata", "data", "message"),
    [
        (DELTA_LOG, "day=1/x.parquet", "Delta Lake"),
        (DELTA_LOG, "Xy/part-00000-1f2e.c000.snappy.parquet", "Delta Lake"),
        (".hoodie/hoodie.properties", "2027/01/08/1f2e-0_0-21-22_20270108.parquet", "Hudi"),
        ("metadata/v1.metadata.json", "data/0110/1011/day=1/x.parquet", "Iceberg"),
    ],
)
def test_table_is_rejected(s3, http, metadata, data, message):
    for server, root in ((s3, "s3://bucket"), (http, http.get_root_url())):
        server.reset_state({f"lake/t/{metadata}": b"{}", f"lake/t/{data}": CONTENT})
        for path in ("lake", f"lake/t/{data.rpartition('/')[0]}"):
            with pytest.raises(mrfast.UsageError, match=f"{message} table at {root}/lake/t,"):
                count_rows(f"{root}/{path}")


def test_web_server_gets_no_request_for_a_missing_directory(http):
    http.reset_state({"a/data/x.parquet": CONTENT, "a/data/y.parquet": CONTENT})
    http.inject_fault(Fault("503", ".*(_delta_log|hoodie|metadata)"))
    directory = f"{http.get_root_url()}/a/data"
    assert count_rows(f"{directory}/x.parquet", f"{directory}/y.parquet") == 2 * len(FIRST)
    assert not [request for request, _ in http.get_log() if ".parquet" not in request]
    assert count_rows(directory) == 2 * len(FIRST)
    assert get_metadata_requests(http) == []
