"""Renames and permissions over WebHDFS, on a mock server under fsspec."""

import pytest

import mrfast
from tests.storage.mock_server import Fault
from tests.storage.scenarios import SCENARIOS, remove_reports, select_output, write_output


@pytest.mark.parametrize("source", ["out", r"\.mrfast-X/output"])
def test_rename_succeeds_if_only_its_reply_is_lost(webhdfs, source):
    scenario, root = SCENARIOS["overwrite"](), webhdfs.get_root_url()
    scenario.earlier_run(root)
    webhdfs.inject_fault(Fault("lost_reply", f"PUT /webhdfs/v1/{source} .*op=RENAME"))
    scenario.run(root)
    assert webhdfs.get_fault_count() == 1
    assert remove_reports(webhdfs.get_files()) == scenario.expected


def test_denied_rename_restores_the_earlier_output(webhdfs):
    write_output("x")(root := webhdfs.get_root_url())
    earlier_files = webhdfs.get_files()
    webhdfs.inject_fault(
        Fault("403", r"PUT /webhdfs/v1/\.mrfast-X/output destination=/out op=RENAME")
    )
    with pytest.raises(mrfast.JobError, match="AccessControlException"):
        write_output("a")(root)
    assert webhdfs.get_files() == earlier_files


def test_overwrite_does_not_widen_access(webhdfs):
    write_output("x")(root := webhdfs.get_root_url())
    webhdfs.set_mode("out", "750")
    webhdfs.set_mode("out/part-00000", "600")
    write_output("ab")(root)
    assert select_output(webhdfs.get_files())["out/part-00000"] == b"a\t1\n"
    modes = [webhdfs.get_mode(path) for path in ("out", "out/part-00000", "out/part-00001")]
    assert modes == ["750", "600", "600"]
