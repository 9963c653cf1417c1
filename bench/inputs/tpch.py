"""The TPC-H table `lineitem` as Parquet, from the `tpchgen-cli` package."""

import os
import shutil
import subprocess
import sysconfig
from typing import BinaryIO

from bench.inputs import Input

BYTES_PER_SCALE_FACTOR = 250e6  # approximately


def write_lineitem(file: BinaryIO, size: int, _seed: int) -> None:
    """TPC-H specifies the rows, so the seed has no effect."""
    search_path = os.pathsep.join((sysconfig.get_path("scripts"), *os.get_exec_path()))
    program = shutil.which("tpchgen-cli", path=search_path)
    if program is None:
        raise FileNotFoundError("tpchgen-cli is not installed; it is part of mrfast[bench]")
    scale_factor = f"--scale-factor={size / BYTES_PER_SCALE_FACTOR:f}"
    subprocess.run(
        [program, "parquet", scale_factor, "--tables=lineitem", "--stdout"], stdout=file, check=True
    )


LINEITEM = Input("lineitem", 3 * BYTES_PER_SCALE_FACTOR / 1e6, write_lineitem, ".parquet")
