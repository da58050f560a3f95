"""Display names for the library's identifiers."""

# Setting values, models and metrics. A chapter registers further names with `chapter.name`.
DISPLAY_NAMES = {
    "none": "No preprocessing",
    "simple": "Simple",
    "simple_norm_balance": "Simple + z + SMOTE",
    "missforest": "MissForest",
    "missforest_norm": "MissForest + z",
    "missforest_norm_balance": "MissForest + z + SMOTE",
    "custom": "Custom",
    "rate_alone": "The null model",
    "mice": "MICE",
    "mice_filtered": "MICE with the filter",
    "package": "missforest package",
    "logistic": "Logistic regression",
    "knn": "KNN",
    "svm": "SVM",
    "random_forest": "Random forest",
    "extra_trees": "Extra trees",
    "lightgbm": "LightGBM",
    "catboost": "CatBoost",
    "xgboost": "XGBoost",
    "tabpfn": "TabPFN",
    "hist_gradient_boosting": "Histogram boosting",
    "decision_tree": "Decision tree",
    "ccirm": "CCIRM",
    "f1": "F1",
    "f1_macro": "Macro F1",
    "f1_weighted": "Weighted F1",
    "f1_non_event": "F1, non-events",
    "auc": "AUC",
    "brier": "Brier score",
    "npv": "Precision, non-events",
    "coverage_event": "Coverage, events",
    "coverage_non_event": "Coverage, non-events",
    "uncertain": "Uncertain sets",
    "empty": "Empty sets",
    "n": "n",
    "set_size": "Mean set size",
    "risk_model": "The risk model",
    "plain_logistic": "The plain logistic model",
    "lightgbm_random_cuts": "LightGBM with random cuts",
    "its_auc": "Its AUC",
    "treat_all": "Treat all",
    "lasso": "Lasso logistic",
    "ridge": "Ridge logistic",
    "spline": "Spline logistic",
    "intercept": "Calibration-in-the-large",
    "observed_over_expected": "O/E ratio",
    "flagged": "Predicted positive",
    "slope": "Calibration slope",
    "cox_slope": "Calibration slope (Cox)",
    "harrell_c": "Harrell's C",
    "scaled_brier": "Scaled Brier score",
    "equation": "The regression model",
    "stack": "The stacked ensemble",
}


def get_display_name(identifier: str) -> str:
    """Return the display name of a library `identifier`. Not for user-supplied names."""
    return DISPLAY_NAMES.get(identifier) or identifier[:1].upper() + identifier[1:].replace("_", " ")


def get_inline_name(identifier: str) -> str:
    """Return the display name of `identifier` for use mid-sentence: uncapitalized unless it is a proper noun."""
    text = get_display_name(identifier)
    is_proper_noun = text[1:2].isupper() or text.startswith(
        ("F1", "O/E", "Brier", "Miss", "Light", "Cat", "Tab", "Custom", "Simple", "Harrell")
    )
    return text if is_proper_noun else text[:1].lower() + text[1:]
