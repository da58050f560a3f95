"""Time `riskbook check` in this checkout and in another, in alternating runs."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

REPEAT_COUNT = 5


def time_check_command(checkout: Path, study: str) -> float:
    start_time, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(checkout / "lib")}
    subprocess.run([sys.executable, "-m", "riskbook", "check", study], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("checkout", type=Path)
    arguments = parser.parse_args()
    checkouts = Path(__file__).parents[1], arguments.checkout.resolve()
    timings = [[time_check_command(checkout, arguments.study) for checkout in checkouts] for _ in range(REPEAT_COUNT)]
    current_seconds, baseline_seconds = (sorted(times)[REPEAT_COUNT // 2] for times in zip(*timings, strict=True))
    print(
        f"Median of {REPEAT_COUNT}: {current_seconds:.1f} s here and {baseline_seconds:.1f} s there, "
        f"a ratio of {current_seconds / baseline_seconds:.2f}."
    )


if __name__ == "__main__":
    main()
