"""Time `riskbook predict` with an equation against another checkout's model, for 1 row and for 100,000."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from riskbook.config.study import load_study


def time_command(*arguments: object, checkout: Path | None = None) -> float:
    environment, start_time = (
        os.environ | ({"PYTHONPATH": str(checkout / "lib")} if checkout else {}),
        time.perf_counter(),
    )
    subprocess.run(
        [sys.executable, "-m", "riskbook", *map(str, arguments)], env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="a study whose data file is a plain CSV file")
    parser.add_argument("checkout", type=Path)
    arguments = parser.parse_args()
    table = pd.read_csv(load_study(arguments.study).data, dtype=str)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, checkouts = Path(temporary_directory), {"theirs": arguments.checkout.resolve(), "ours": None}
        time_command(
            "run", arguments.study, "--only", "12", "--out", directory / "theirs", checkout=checkouts["theirs"]
        )
        time_command("run", arguments.study, "--book", "model", "--out", directory / "ours")
        for row_count in (1, 100_000):
            table.sample(row_count, replace=True, random_state=0).to_csv(
                input_path := directory / "new.csv", index=False
            )
            timings = [
                [
                    time_command(
                        "predict",
                        directory / label,
                        input_path,
                        "--out",
                        directory / f"{label}{row_count}-{repeat}.csv",
                        checkout=checkout,
                    )
                    for label, checkout in checkouts.items()
                ]
                for repeat in range(7)
            ]
            baseline_seconds, current_seconds = map(statistics.median, zip(*timings, strict=True))
            print(
                f"{row_count:,} rows: theirs {baseline_seconds:.2f} s, ours {current_seconds:.2f} s, "
                f"{baseline_seconds / current_seconds:.1f} times the speed"
            )


if __name__ == "__main__":
    main()
