"""The subject of a synthesis: finished runs, read only through their shareable files."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel

from riskbook.errors import UserError
from riskbook.files import compute_digest, read_json

if TYPE_CHECKING:
    import pandas as pd


def read_summary(run: Path) -> dict[str, Any]:
    """Return the summary.json of the directory `run`, with its `seed` added."""
    summary = read_json(run / "summary.json")
    try:
        seed = next((settings["seed"] for settings in summary["settings"].values() if "seed" in settings), None)
        fields = {name: summary[name] for name in ("title", "simulated", "data_hash", "budget", "missing_or_stale")}
    except KeyError, TypeError, AttributeError:
        raise UserError(f"{run / 'summary.json'} is absent or damaged.", "Ask for the run's files again.") from None
    return summary | fields | {"seed": seed}


class Synthesis(BaseModel):
    """`cohorts` maps each cohort's name to its run directories. `left_out` has a sentence for each excluded run."""

    cohorts: dict[str, list[Path]]
    left_out: list[str] = []
    simulated: bool = False
    settings: dict[str, Any] = {}

    title: ClassVar[str] = "What holds across cohorts"
    book: ClassVar[str] = "synthesis"
    reporting: ClassVar[dict[str, str]] = {}

    def list_runs(self) -> list[tuple[str, Path]]:
        return [(cohort, run) for cohort, runs in self.cohorts.items() for run in runs]

    def read_summaries(self) -> list[dict[str, Any]]:
        """Return each run's summary, with its `cohort` added."""
        return [read_summary(run) | {"cohort": cohort} for cohort, run in self.list_runs()]

    def read_runs(self) -> pd.DataFrame:
        """Return a row for each run, with its size, its selected `pipeline` and `model`, and the `auc` in its abstract."""
        import pandas as pd

        rows = []
        for summary in self.read_summaries():
            stack, model = summary.get("risk_model", {}), summary.get("model", {})
            metrics = model.get("performance") or stack.get("held_out") or stack.get("nested", {})
            rows.append(
                {name: summary[name] for name in ("cohort", "title", "seed", "budget", "data_hash", "rows", "events")}
                | {
                    "missing_share": summary.get("missing_share", float("nan")),
                    "auc": metrics.get("auc", {}).get("estimate"),
                }
                | (summary.get("selected") or {"pipeline": None, "model": None})
            )
        return pd.DataFrame(rows)

    def read_table(self, name: str, columns: list[str]) -> pd.DataFrame:
        """Concatenate the table `name` from every run that has all `columns`, prefixed by `cohort` and `seed`."""
        import pandas as pd

        tables = []
        for cohort, run in self.list_runs():
            if (path := run / "tables" / f"{name}.csv").is_file():
                try:
                    table = pd.read_csv(path)
                except ValueError:
                    raise UserError(f"{path} is damaged.", "Ask for the run's files again.") from None
                if set(columns) <= set(table):
                    tables.append(table.assign(cohort=cohort, seed=read_summary(run)["seed"]))
        combined = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
        return combined.reindex(columns=["cohort", "seed", *columns])

    def compute_data_hash(self) -> str:
        paths = [
            path for _, run in self.list_runs() for path in (run / "summary.json", *sorted(run.glob("tables/*.csv")))
        ]
        return compute_digest(*(path.read_bytes() for path in paths if path.is_file()))

    def compute_fingerprint(self) -> str:
        fields = [self.compute_data_hash(), [cohort for cohort, _ in self.list_runs()], self.left_out, self.simulated]
        return compute_digest(json.dumps(fields).encode())
