"""Simulated tables with the shapes of the two papers' cohorts. Every effect is invented: none is a clinical finding."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit


@dataclass(frozen=True)
class Population:
    """Complete predictor values, with their effects on the outcome and their missingness model."""

    values: pd.DataFrame
    effects: dict[str, np.ndarray]  # each predictor's term in the log odds
    # Log odds of a missing value in a non-event, and the shift for an event. Columns are independent given these.
    missingness: dict[str, tuple[np.ndarray | float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    table: pd.DataFrame  # as it would be read from a data file
    risk: np.ndarray  # given the complete values and the missingness pattern
    drivers: dict[str, float]

    def restore_levels(self, columns: pd.DataFrame) -> pd.DataFrame:
        """Add the categories that a small sample lacks by chance."""
        unordered = [name for name in columns.select_dtypes("category") if not columns[name].cat.ordered]
        known = [name for name in unordered if self.table[name].dtype == "category"]
        return columns.astype({name: self.table[name].dtype for name in known})


def _draw_bernoulli(rng: np.random.Generator, log_odds: np.ndarray) -> np.ndarray:
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def _build_categorical(codes: np.ndarray, *names: str) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, list(names))


def _generate_lymphedema(rng: np.random.Generator, row_count: int) -> Population:
    def draw_noise(standard_deviation: float = 1) -> np.ndarray:
        return rng.normal(0, standard_deviation, row_count)

    extent = draw_noise()  # latent disease extent, which drives most of the treatment
    age = np.clip(54 + draw_noise(11), 24, 88).round()
    bmi = np.clip(np.exp(3.42 + 0.003 * (age - 54) + draw_noise(0.17)), 17, 58).round(1)
    t_stage = np.digitize(extent + draw_noise(0.7), [-0.6, 0.9, 1.8])
    n_stage = np.digitize(extent + draw_noise(0.7), [-0.2, 0.8, 1.6])
    breast_surgery = np.digitize(0.7 * extent + draw_noise(), [-0.1, 1.4])
    dissection = _draw_bernoulli(rng, -1.3 + 1.3 * n_stage)
    harvested = 1 + rng.poisson(np.where(dissection, 15, 2.5) * rng.gamma(9, 1 / 9, row_count))
    positive = np.where(n_stage > 0, 1 + rng.binomial(harvested - 1, 0.14 * n_stage), 0)
    chemotherapy = _draw_bernoulli(rng, 0.7 + extent - 0.03 * (age - 54))
    taxane = chemotherapy * _draw_bernoulli(rng, 0.5 + 0.5 * extent)
    radiotherapy = _draw_bernoulli(rng, 0.4 + 1.4 * (breast_surgery == 0) + 0.5 * n_stage)
    nodal_radiotherapy = radiotherapy * _draw_bernoulli(rng, -1.5 + n_stage)
    diabetes = _draw_bernoulli(rng, -1.4 + 0.04 * (age - 54) + 0.07 * (bmi - 31))
    seroma = _draw_bernoulli(rng, -1.9 + 0.8 * dissection + 0.04 * (bmi - 31))
    infection = _draw_bernoulli(rng, -2.7 + 0.9 * seroma + 0.7 * diabetes)
    swelling = _draw_bernoulli(rng, -2.2 + 0.7 * dissection + 0.5 * seroma)
    pain = np.clip(2.5 + dissection + swelling + draw_noise(1.9), 0, 10).round()
    values = {
        "age": age,
        "bmi": bmi,
        "postmenopausal": _draw_bernoulli(rng, 0.35 * (age - 50)),
        "diabetes": diabetes,
        "hypertension": _draw_bernoulli(rng, -0.9 + 0.06 * (age - 54) + 0.05 * (bmi - 31) + 0.6 * diabetes),
        "smoking": _build_categorical(rng.choice(3, row_count, p=[0.08, 0.12, 0.8]), "current", "former", "never"),
        "dominant_side": rng.integers(2, size=row_count),
        "histology": _build_categorical(rng.choice(3, row_count, p=[0.8, 0.12, 0.08]), "ductal", "lobular", "other"),
        "grade": 1 + np.digitize(0.4 * extent + draw_noise(), [-1.2, 0.7]),
        "t_stage": _build_categorical(t_stage, "T1", "T2", "T3", "T4"),
        "n_stage": _build_categorical(n_stage, "N0", "N1", "N2", "N3"),
        "breast_surgery": _build_categorical(breast_surgery, "conserving", "mastectomy", "reconstruction"),
        "axillary_surgery": _build_categorical(1 - dissection, "dissection", "sentinel biopsy"),
        "nodes_harvested": harvested,
        "nodes_positive": positive,
        "chemotherapy": chemotherapy,
        "taxane": taxane,
        "radiotherapy": radiotherapy,
        "nodal_radiotherapy": nodal_radiotherapy,
        "endocrine_therapy": _draw_bernoulli(rng, 1 + 0.015 * (age - 54)),
        "seroma": seroma,
        "wound_infection": infection,
        "early_swelling": swelling,
        "pain_score": pain,
    }
    effects = {
        "age": 0.015 * age,
        "bmi": 0.15 * np.maximum(bmi - 27, 0),
        "axillary_surgery": 0.65 * dissection,
        "nodes_harvested": 0.05 * np.minimum(harvested, 25),
        "nodes_positive": 0.12 * np.log1p(positive),
        "taxane": 0.55 * taxane,
        "nodal_radiotherapy": 0.85 * nodal_radiotherapy,
        "wound_infection": 0.9 * infection,
        "early_swelling": 1.25 * swelling,
        "pain_score": 0.06 * pain,
    }
    # Node counts are missing more often after sentinel biopsy, and records are more complete for events.
    missingness: dict[str, tuple[np.ndarray | float, float]] = {
        "nodes_harvested": (1.38 - 1.45 * dissection, -0.6),
        "nodes_positive": (-0.6 - 0.9 * dissection, -0.5),
        "bmi": (-1.35, -0.5),
        "pain_score": (-0.9 - 0.4 * (breast_surgery > 0), -0.5),
        "early_swelling": (-1.9, -0.5),
        "smoking": (-1.5, 0),
        "grade": (-2.2, 0),
        "t_stage": (-2.8, 0),
        "postmenopausal": (-3.0, 0),
        "endocrine_therapy": (-3.0, 0),
    }
    return Population(pd.DataFrame(values), effects, missingness)


def _generate_alnm(rng: np.random.Generator, row_count: int) -> Population:
    def draw_noise(standard_deviation: float = 1) -> np.ndarray:
        return rng.normal(0, standard_deviation, row_count)

    invasive = draw_noise()  # latent tumour aggressiveness, which drives most of the findings
    age = np.clip(53 - 1.5 * invasive + draw_noise(11), 25, 86).round()
    histology = rng.choice(3, row_count, p=[0.8, 0.11, 0.09])
    er = _draw_bernoulli(rng, 1.4 - 0.6 * invasive)
    pr = _draw_bernoulli(rng, -2 + 3.4 * er)
    her2 = _draw_bernoulli(rng, -1.3 + 0.4 * invasive)
    ki67 = _draw_bernoulli(rng, 1.3 + invasive - 0.8 * er)
    subtype = np.where(er | pr, 1 + (ki67 | her2), np.where(her2, 0, 3))
    tumour_adc = np.clip(0.92 - 0.07 * invasive + draw_noise(0.13), 0.45, 1.6).round(2)
    peritumoral_adc = np.clip(1.52 + 0.09 * invasive + draw_noise(0.18), 0.9, 2.4).round(2)
    ratio = (peritumoral_adc / tumour_adc).round(2)
    large = _draw_bernoulli(rng, 0.3 + 0.9 * invasive)
    oedema = _draw_bernoulli(rng, -0.5 + invasive + 0.5 * large)
    prepectoral = _draw_bernoulli(rng, -2 + 0.6 * invasive + 1.1 * oedema)
    vessel = _draw_bernoulli(rng, -0.2 + 0.8 * invasive + 0.6 * large)
    multifocal = _draw_bernoulli(rng, -0.9 + 0.4 * invasive + 0.6 * (histology == 1))
    rim = _draw_bernoulli(rng, -0.7 + 0.7 * invasive)
    grade = np.digitize(0.7 * invasive + draw_noise(), [-1.2, 0.6])
    values = {
        "age": age,
        "side": _build_categorical(rng.integers(2, size=row_count), "left", "right"),
        "size_over_20mm": large,
        "multifocal": multifocal,
        "birads": 4 + _draw_bernoulli(rng, 0.6 + 0.6 * invasive + 0.6 * large),
        "enhancement": _build_categorical(_draw_bernoulli(rng, -1.6 + 0.9 * (histology == 1)), "mass", "non-mass"),
        "marked_bpe": _draw_bernoulli(rng, -0.5 - 0.05 * (age - 53)),
        "adjacent_vessel": vessel,
        "peritumoral_oedema": oedema,
        "prepectoral_oedema": prepectoral,
        "dwi_rim": rim,
        "tumour_adc": tumour_adc,
        "peritumoral_adc": peritumoral_adc,
        "adc_ratio": ratio,
        "grade": 1 + grade,
        "ductal": (histology == 0).astype(int),
        "lobular": (histology == 1).astype(int),
        "dcis": _draw_bernoulli(rng, -0.2 + 0.5 * (histology == 0)),
        "er": er,
        "pr": pr,
        "her2": her2,
        "ki67_high": ki67,
        "subtype": _build_categorical(subtype, "HER2-enriched", "luminal A", "luminal B", "triple negative"),
    }
    effects = {
        "age": -0.02 * age,
        "size_over_20mm": 1.2 * large,
        "multifocal": 1.0 * multifocal,
        "adjacent_vessel": 1.5 * vessel,
        "peritumoral_oedema": 1.6 * oedema,
        "prepectoral_oedema": 0.9 * prepectoral,
        "dwi_rim": 0.5 * rim,
        "adc_ratio": 2.2 * np.minimum(ratio, 2.6),
        "grade": 0.3 * grade,
        "ki67_high": 0.5 * ki67,
    }
    return Population(pd.DataFrame(values), effects)


@dataclass(frozen=True)
class Design:
    populate: Callable[[np.random.Generator, int], Population]
    patients: int
    events: int
    outcome: str
    codes: tuple[int, int]  # non-event, event


DESIGNS = {
    "lymphedema": Design(_generate_lymphedema, 1328, 228, "lymphedema", (0, 1)),
    "alnm": Design(_generate_alnm, 204, 114, "node_metastasis", (2, 1)),
}


@cache
def _solve_intercept(name: str) -> float:
    """Return the intercept that gives the paper's prevalence, so that fixing the event count does not bias the risks."""
    design = DESIGNS[name]
    log_odds = np.sum(list(design.populate(np.random.default_rng(0), 100_000).effects.values()), axis=0)
    intercept = -log_odds.mean()
    for _ in range(8):  # Newton's method
        risk = expit(intercept + log_odds)
        intercept -= (risk.mean() - design.events / design.patients) / (risk * (1 - risk)).mean()
    return round(float(intercept), 4)


def draw_sample(name: str, patients: int | None, seed: int) -> Sample:
    """Draw a sample with exactly the paper's proportion of events."""
    design, rng = DESIGNS[name], np.random.default_rng(seed)
    patients = patients or design.patients
    events = round(patients * design.events / design.patients)
    pool_size = patients + patients // 10 + 1000  # ample for both classes
    population = design.populate(rng, pool_size)
    terms = {column: population.effects.get(column, np.zeros(pool_size)) for column in population.values}
    outcome = _draw_bernoulli(rng, _solve_intercept(name) + np.sum(list(terms.values()), axis=0))

    table = population.values.copy()
    for column, (log_odds, shift) in population.missingness.items():
        is_missing = _draw_bernoulli(rng, log_odds + shift * outcome) == 1
        table[column] = table[column].mask(is_missing)
        # Bayes' rule: the missing indicator adds its log likelihood ratio to the log odds.
        sign = np.where(is_missing, 1, -1)
        terms[column] = terms[column] + (log_expit(sign * (log_odds + shift)) - log_expit(sign * log_odds))
    table[design.outcome] = np.take(design.codes, outcome)

    selected = [np.flatnonzero(outcome == 1)[:events], np.flatnonzero(outcome == 0)[: patients - events]]
    rows = rng.permutation(np.concatenate(selected))
    table = table.iloc[rows].reset_index(drop=True)
    table.insert(0, "patient", np.arange(1, patients + 1))
    contributions = pd.DataFrame(terms).iloc[rows]
    return Sample(
        table,
        risk=expit(_solve_intercept(name) + contributions.sum(axis=1).to_numpy()),
        drivers=(contributions - contributions.mean()).abs().mean().to_dict(),
    )
