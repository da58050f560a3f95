import numpy as np
import pandas as pd

from riskbook.checks.collinearity import find_determined_predictors
from riskbook.cohort.simulate import simulate_cohort


def test_determined_predictors_are_mapped_to_their_sources(generator):
    X = pd.DataFrame({name: generator.uniform(50, 150, 2500).round(1) for name in ("a", "b", "c", "d", "free")})
    X["dose"] = np.where(generator.random(2500) < 0.4, 0, generator.uniform(1, 60, 2500))
    X["er"], X["her2"] = generator.integers(2, size=(2, 2500)).astype(float)
    X["treated"], X["total"], X["ratio"] = (X["dose"] > 0) * 1.0, X["a"] - X["b"], (X["c"] / X["d"] ** 2).round(5)
    X["subtype"] = pd.Categorical(np.select([X["er"] == 1, X["her2"] == 1], ["luminal", "HER2"], "negative"))
    groups = [{name, *others} for name, others in find_determined_predictors(X).items()]
    for expected in [{"treated", "dose"}, {"a", "b", "total"}, {"c", "d", "ratio"}, {"subtype", "er", "her2"}]:
        assert groups.count(expected) == 1
    assert not any("free" in group for group in groups)


def test_correlated_or_rare_predictors_are_not_flagged(generator):
    computed_from_others = ["subtype", "adc_ratio"]
    assert find_determined_predictors(simulate_cohort("alnm").predictors.drop(columns=computed_from_others)) == {}
    noise = pd.DataFrame(generator.normal(size=(120, 60)))
    flags = pd.DataFrame(generator.random((120, 60)) < np.linspace(0.02, 0.5, 60), columns=range(60, 120)).astype(float)
    assert find_determined_predictors(noise.join(flags)) == {}
