"""Describe pipelines, their steps and their results."""

import re
from typing import Any

import pandas as pd
from imblearn.pipeline import Pipeline
from imblearn.under_sampling import TomekLinks
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from riskbook.cohort.cohort import Cohort
from riskbook.display_names import get_display_name, get_inline_name
from riskbook.models.encoding import OneHot
from riskbook.models.steps import ColumnKindTransformer
from riskbook.replication.balancing import DeleteIncompleteNonEvents, MixedSMOTE, Tomek
from riskbook.replication.imputers import ChainedEquations, MissForest, PackageMissForest
from riskbook.replication.preparation import split_pipeline
from riskbook.replication.tuning import PAIR, Tuning
from riskbook.reporting.sentences import format_list
from riskbook.text import pluralize_noun


def format_pipeline_phrase(pipeline: str) -> str:
    return "with no preprocessing" if pipeline == "none" else f"under {get_display_name(pipeline)}"


def format_pair(pair: tuple[str, str]) -> str:
    """Format a (pipeline, model) pair as a phrase."""
    pipeline, model = pair
    return f"{get_inline_name(model)} {format_pipeline_phrase(pipeline)}"


def get_sampling_unit(cohort: Cohort) -> str:
    """Return the unit that splits and resamples draw. Without an `id` column, rows cannot be grouped by patient."""
    return "row" if cohort.ids is None else "patient"


def describe_unevaluated_pairs(statuses: pd.DataFrame) -> str:
    """List the pairs in `statuses`, from `Tuning.summarize_pairs`, that have no result, with the reasons."""
    sentences = []
    by_model = statuses[statuses["status"] != "ok"].groupby(["status", "model"], sort=False)["pipeline"].agg(tuple)
    # Models share a sentence only if they have the same status under the same pipelines.
    for (status, names), rows in by_model.reset_index().groupby(["status", "pipeline"], sort=False):
        models, pipelines = format_list(map(get_inline_name, rows["model"])), format_list(map(get_display_name, names))
        outcome, _, reason = str(status).partition(": ")
        is_every_pipeline = len(names) == statuses["pipeline"].nunique() > 1
        subject = models[0].upper() + models[1:] + ("" if is_every_pipeline else f" ({pipelines})")
        sentences.append(f"{subject}: {outcome}. Reason: {reason}.")
    return " ".join(sentences)


def describe_step(step: Any) -> str:
    """Describe `step` from its parameters, or give its code if its type is not recognised."""
    match step:
        case ColumnKindTransformer(numbers=numbers, codes=codes):
            parts = {"numbers": numbers, "codes": codes}
            return format_list(f"{describe_step(item)} of {kind}" for kind, item in parts.items() if item is not None)
        case SimpleImputer(strategy="mean" | "median" | "most_frequent" as strategy, add_indicator=False):
            return f"{strategy.replace('most_frequent', 'mode')} imputation"
        case MissForest(trees=trees, sweeps=sweeps) | PackageMissForest(trees=trees, sweeps=sweeps):
            name = "MissForest" if isinstance(step, MissForest) else "the missforest package"
            return f"{name} with {pluralize_noun(trees, 'tree')} and at most {pluralize_noun(sweeps, 'iteration')}"
        case MixedSMOTE(k_neighbors=neighbor_count, codes_as_numbers=codes_as_numbers):
            return f"{'SMOTE' if codes_as_numbers else 'SMOTENC'} with {pluralize_noun(neighbor_count, 'neighbour')}"
        case DeleteIncompleteNonEvents(gaps=gaps):
            return f"deletion of non-events with {gaps} or more missing values"
        case StandardScaler(with_mean=True, with_std=True):
            return "z-scores"
        case Tomek() | TomekLinks(sampling_strategy="all"):
            return "removal of Tomek links"
        case ChainedEquations():
            return "chained equations"
        case OneHot():
            return "one-hot encoding"
    return re.sub(r" at 0x\w+", "", " ".join(repr(step).split()))


def describe_steps(pipeline: Pipeline) -> str:
    return ", then ".join(describe_step(step) for part in split_pipeline(pipeline) for step in part)


def describe_pipelines(tuning: Tuning) -> list[str]:
    """Return a sentence for each pipeline that was evaluated."""
    sentences = []
    for name, pipeline in tuning.get_evaluated_pipelines().items():
        is_skipped = (name, "tabpfn") in tuning.best_candidates and {"delete", "impute"} <= pipeline.named_steps.keys()
        exception = ", except that TabPFN skipped the imputation" if is_skipped else ""
        sentences.append(f"The pipeline “{get_display_name(name)}” had {describe_steps(pipeline)}{exception}.")
    return sentences


def describe_candidate_count(tuning: Tuning, noun: str = "candidate") -> str:
    """Format the candidates per pair. TabPFN and small discrete spaces have fewer than the `candidates` setting."""
    counts = tuning.summarize_candidates().groupby(PAIR).size()
    return ("up to " if counts.nunique() > 1 else "") + pluralize_noun(int(counts.max()), noun)
