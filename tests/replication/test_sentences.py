from imblearn.pipeline import Pipeline
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from riskbook.models.steps import ColumnKindTransformer
from riskbook.replication.balancing import MixedSMOTE
from riskbook.replication.imputers import MissForest
from riskbook.replication.sentences import describe_step, describe_steps


def test_steps_are_described_from_their_parameters():
    steps = [
        MissForest(trees=7, sweeps=1),
        ColumnKindTransformer(SimpleImputer(strategy="median")),
        MixedSMOTE(k_neighbors=2),
    ]
    assert describe_steps(Pipeline([(str(index), step) for index, step in enumerate(steps)])) == (
        "MissForest with 7 trees and at most 1 iteration, then median imputation of numbers, then SMOTENC with 2 neighbours"
    )


def test_an_unrecognised_step_is_described_by_a_deterministic_repr():
    assert describe_step(KNNImputer(n_neighbors=3)) == "KNNImputer(n_neighbors=3)"
    assert describe_step(StandardScaler(with_std=False)) == "StandardScaler(with_std=False)"
    assert "0x" not in describe_step(FunctionTransformer(lambda X: X))
