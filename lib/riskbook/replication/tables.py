"""Sort a grid's results in the standard order of pipelines and models."""

import pandas as pd

from riskbook.config.settings import MODELS, PIPELINES
from riskbook.replication.tuning import PAIR


def sort_pairs(table: pd.DataFrame) -> pd.DataFrame:
    """Sort `table` in the standard order of pipelines and models, with any others last."""
    index = {name: index for index, name in enumerate([*PIPELINES, *MODELS])}
    return table.sort_values(PAIR, key=lambda names: names.map(index).fillna(len(index))).reset_index(drop=True)


def sort_models(table: pd.DataFrame) -> list[str]:
    return list(sort_pairs(table.assign(pipeline=""))["model"].unique())
