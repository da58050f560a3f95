from types import SimpleNamespace

import numpy as np

from riskbook.replication.sections.splits import SplitReport


def test_subsample_is_described_only_if_it_omits_training_rows(sample):
    report = SplitReport(SimpleNamespace(ids=None), sample, sample, terms=None, seed=0)
    subsample = sample[np.arange(100)]
    assert report.describe_subsample(sample) == ""
    assert report.describe_subsample(subsample) == (
        f"The search used a stratified subsample of rows: 100 observations with {subsample.y.sum()} events, of "
        f"{len(sample)}. The tuned models were refitted on the whole, up to any model's size limit, with the "
        "hyperparameters, rounds and thresholds found there."
    )
