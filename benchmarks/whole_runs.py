"""Measure the time and total peak memory of `riskbook run` with empty caches, against another checkout's compendium."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil


def measure_command(*arguments: object, checkout: Path | None = None) -> tuple[float, float]:
    """Return the command's seconds and peak memory in GB. Pages shared between processes are counted once."""
    environment = os.environ | ({"PYTHONPATH": str(checkout / "lib")} if checkout else {})
    command, start_time, peak_bytes = [sys.executable, *map(str, arguments)], time.perf_counter(), 0
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(
                    peak_bytes,
                    sum(member.memory_full_info().pss for member in [process, *process.children(recursive=True)]),
                )
            with suppress(psutil.TimeoutExpired):
                process.wait(min(2, 0.2 + (time.perf_counter() - start_time) / 10))
    assert process.returncode == 0, command
    return time.perf_counter() - start_time, peak_bytes / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=Path, nargs="+")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--books", nargs="+", default=["model", "compendium"])
    arguments = parser.parse_args()
    for study in arguments.studies:
        with tempfile.TemporaryDirectory() as directory:
            command_prefix, baseline_seconds = ["-m", "riskbook", "run", study, "--out"], 0.0
            if arguments.against:
                baseline_seconds, memory = measure_command(
                    *command_prefix, Path(directory, "theirs"), checkout=arguments.against.resolve()
                )
                print(f"{study.stem}, their compendium: {baseline_seconds:.1f} s, {memory:.1f} GB", flush=True)
            for book in arguments.books:
                seconds, memory = measure_command(*command_prefix, Path(directory, book), "--book", book)
                ratio = f", {baseline_seconds / seconds:.1f} times the speed" if baseline_seconds else ""
                print(f"{study.stem}, {book}: {seconds:.1f} s, {memory:.1f} GB{ratio}", flush=True)


if __name__ == "__main__":
    main()
