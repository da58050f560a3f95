"""`riskbook status`."""

from pathlib import Path

from riskbook.errors import UserError
from riskbook.runner.plan import Plan
from riskbook.runner.run_directory import RunDirectory


def print_status(root: Path) -> None:
    """Print the staleness of each notebook in `root`, under the overrides of its last run."""
    run_directory = RunDirectory(root.resolve())
    subject = run_directory.read_subject()
    if subject is None and run_directory.read_manifest():
        raise UserError(
            f"{run_directory.manifest_path} is damaged.", "Run the study into this directory again to rebuild it."
        )
    if subject is None:
        raise UserError(
            f"{root} holds no run.", "Give the directory that `riskbook run` wrote, such as outputs/lymphedema."
        )
    plan = Plan(subject, run_directory, run_directory.read_manifest()["overrides"])
    overrides = "".join(f", {name}={value}" for name, value in plan.overrides.items() if name != "budget")
    print(f"{plan.study.title}\nLast run at the {plan.settings.budget} budget{overrides}.")
    if overrides:
        print("Overrides do not persist: a run without them reruns what they changed.")
    staleness = plan.compute_staleness()
    for notebook in plan.book.notebooks:
        reasons = staleness[notebook.name]
        state = "fresh" if not reasons else "stale" if run_directory.read_metadata(notebook) else "missing"
        print(f"  {notebook.name:<30} {state}{': ' if reasons else ''}{'; '.join(reasons)}")
    for note in plan.list_notices():
        print(note)
