import numpy as np
import pandas as pd
from scipy.special import expit

from riskbook.cohort.simulate import simulate_cohort
from riskbook.metrics.intervals import Bootstrap
from riskbook.metrics.performance import compute_subgroup_metrics
from riskbook.models.baseline import create_plain_logistic, summarize_odds_ratios
from riskbook.models.sampling import Sample
from riskbook.reporting import verdicts
from riskbook.reporting.formatting import format_estimates


def make_predictions(generator, row_count):
    risk = expit(generator.normal(-1, 1.5, row_count))
    rows = pd.DataFrame({"row": range(row_count), "patient": range(row_count), "risk": risk, "threshold": 0.3})
    outcome = (generator.random(row_count) < rows["risk"]).astype(int)
    return rows.assign(outcome=outcome, holds_non_event=True, holds_event=True)


def test_a_subgroup_without_events_is_not_estimable(generator):
    rows = make_predictions(generator, 1000)
    group = pd.Series(np.resize(["a", "b"], 1000)).mask((rows["outcome"] == 0) & (rows["row"] < 30), "none")
    table = compute_subgroup_metrics(rows, {"Site": group.astype("category")}, Bootstrap(200, 0))
    assert table["n"].sum() == 1000 and list(table["auc"].isna()) == [False, False, True]
    assert format_estimates(table).iloc[2]["Sensitivity"] == "not estimable"
    assert "not estimable for “Site: none”" in str(verdicts.assess_subgroups(table, 0.1, 0.8))


def test_odds_ratio_table_reproduces_the_baseline_risks():
    cohort = simulate_cohort("lymphedema", 500, 0)
    X, model = cohort.predictors, create_plain_logistic().fit(cohort.predictors, cohort.outcome)
    table = summarize_odds_ratios(model, Sample.from_cohort(cohort), cohort).set_index("term")
    log_odds = np.full(len(X), table.loc["Intercept", "coefficient"])
    for name, column in X.items():
        terms = table[
            table.index.str.startswith(f"{cohort.get_label(name)}: ") | (table.index == cohort.get_label(name))
        ]
        imputed = terms["if_missing"].iloc[0]
        if column.dtype == float:
            log_odds += column.fillna(float(imputed)) * terms["coefficient"].iloc[0]
            continue
        labels = [cohort.get_level_label(name, level) for level in column.cat.categories]
        labelled = column.cat.rename_categories(labels).fillna(imputed)
        if column.cat.ordered:
            log_odds += labelled.cat.codes * terms["coefficient"].iloc[0]
        else:
            log_odds += (f"{cohort.get_label(name)}: " + labelled.astype(str)).map(terms["coefficient"]).fillna(0)
    np.testing.assert_allclose(expit(log_odds), model.predict_proba(X)[:, 1], atol=1e-6)
