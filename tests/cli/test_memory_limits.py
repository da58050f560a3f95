"""`riskbook check` rejects small files that expand to a huge size, within an address-space limit of 3 GiB."""

import gzip
import json
import os
import subprocess
import sys

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS")]
# One process checks every study, so that the library is imported once.
CHECK_SCRIPT = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (3 << 30,) * 2)
from riskbook.cli.main import main

for study in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        print(json.dumps([main(["check", study]), stderr.getvalue()]))
"""
ALIAS_KEYS = ["exclude", "settings"]


def write_workbook_with_distant_cell(path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["x", "y"])
    workbook.active.cell(2**20, 2**14, "oops")
    workbook.save(path)


def write_repetitive_gzip(path, chunk=b"ab,"):
    with gzip.open(path, "wb", compresslevel=1) as file:
        for _ in range(190):
            file.write(chunk * (10**6 // len(chunk)))


def write_repetitive_parquet(path, store_schema=False):
    column = pa.DictionaryArray.from_arrays(np.zeros(400_000, dtype="int32"), ["x" * 20_000])
    pq.write_table(pa.table({"x": column, "y": np.arange(400_000) % 2}), path, store_schema=store_schema)


WRITERS_BY_FILE_NAME = {
    "stray.xlsx": write_workbook_with_distant_cell,
    "line.csv.gz": write_repetitive_gzip,
    "blank.csv.gz": lambda path: write_repetitive_gzip(path, b"\n"),
    "text.parquet": write_repetitive_parquet,
    "levels.parquet": lambda path: write_repetitive_parquet(path, store_schema=True),
}


@pytest.fixture(scope="module")
def check_results(tmp_path_factory):
    """The exit code and stderr of `riskbook check`, by data file name or by the key that holds nested YAML aliases."""
    directory = tmp_path_factory.mktemp("memory_limits")
    names = [*WRITERS_BY_FILE_NAME, *ALIAS_KEYS]
    for name in names:
        (directory / name).mkdir()
    for name, write_file in WRITERS_BY_FILE_NAME.items():
        write_file(directory / name / name)
        (directory / name / "study.yaml").write_text(f"data: {name}\noutcome: y\npredictors: all\n")
    aliases = "".join(f"  k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else 'x'] * 9)}]\n" for n in range(12))
    for key in ALIAS_KEYS:
        (directory / key / "study.yaml").write_text(f"data: t.csv\noutcome: y\npredictors: all\n{key}:\n{aliases}")
    thread_limits = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MALLOC_ARENA_MAX"], "1")
    argv = [sys.executable, "-c", CHECK_SCRIPT, *(directory / name for name in names)]
    process = subprocess.run(argv, capture_output=True, text=True, env=os.environ | thread_limits, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    return dict(zip(names, map(json.loads, process.stdout.splitlines()), strict=True))


@pytest.mark.parametrize("name", WRITERS_BY_FILE_NAME)
def test_oversized_data_file_is_rejected(check_results, name):
    exit_code, stderr = check_results[name]
    assert exit_code == 2 and "more than the limit" in stderr


@pytest.mark.parametrize("key", ALIAS_KEYS)
def test_nested_yaml_aliases_are_rejected(check_results, key):
    exit_code, stderr = check_results[key]
    assert exit_code == 2 and "over the limit" in stderr
