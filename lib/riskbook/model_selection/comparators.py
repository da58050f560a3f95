"""Reconcile an existing model's horizon and data rules with those of a cohort's study."""

from riskbook.cohort.follow_up import Horizon
from riskbook.config.study import Range, Study
from riskbook.errors import Fix, UserError
from riskbook.io.table import Table
from riskbook.text import make_value_key


def require_same_horizon(model: Horizon | None, cohort: Horizon | None, subject: str = "The model") -> None:
    """Raise unless `model` and `cohort` have the same horizon. A model with no horizon is assumed to match."""
    if model and not cohort:
        raise UserError(
            f"{subject} gives the risk within {model}, and the cohort has no follow-up time.",
            Fix("Name its column in the cohort's study file:", time="COLUMN", horizon=f"{model.time:g}"),
        )
    if model and cohort and not model.equals(cohort):
        raise UserError(
            f"{subject} gives the risk within {model}, and the cohort's horizon is {cohort}.",
            "Give the cohort the same horizon. If its times are in other units, convert them under derive.",
        )


def combine_rules(model_study: Study, study: Study, table: Table) -> Study:
    """Return `study` with an equation's own `missing`, `recode` and `derive`, which win wherever both have a rule."""
    recode = dict(study.recode)
    for column, rule in model_study.recode.items():
        listed = [value for values in rule.values() for value in values]
        keys = {make_value_key(value) for value in listed if isinstance(value, str)}
        others = study.recode.get(column, {}) if len(keys) == len(set(listed)) else {}
        kept: dict[str, list[str | Range]] = {
            new: [old for old in values if isinstance(old, str) and make_value_key(old) not in keys]
            for new, values in others.items()
        }
        recode[column] = kept | {new: [*values, *kept.get(new, [])] for new, values in rule.items()}
    missing = {
        name: [*study.missing.get(name, []), *model_study.missing.get(name, [])]
        for name in study.missing | model_study.missing
    }
    derive = dict(study.derive)
    for name, formula in model_study.formulas.items():
        if set(formula.names) <= {*table.names, *derive}:
            derive = {other: text for other, text in derive.items() if other != name} | {name: model_study.derive[name]}
    return study.model_copy(update={"recode": recode, "missing": missing, "derive": derive})
