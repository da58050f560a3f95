# The compendium: the two studies, and one risk model. docs/architecture.md explains each key.
kicker: An executable paper · riskbook · {budget} budget
runs_last: ["13", "00"]
summary: [rows, events, selected]

# These notebooks choose the model, so nothing that holds a test row is theirs to read.
blind: ["03", "04", "05", "06", "07"]
safe_for_blind: [terms, training, folds]

seconds:
  searched: 0.8 * rows if 0.8 * rows <= 2 * search_rows else search_rows
  width: (columns / 28) ** 0.6
  trees: min(1, 0.1 + max_trees / 400)
  size: (0.3 + 0.7 * width * searched / 1060) * trees / cores
  whole: (0.3 + 0.7 * width * (rows / 1328) ** 0.8) * trees / cores
  tries: candidates * folds if exhaustive else candidates * (1 + 0.08 * folds) + folds
  row: size * (pipelines / 7) * (models / 9) * (0.55 * tries + 2.2 * folds * (1 + 2.3 * exhaustive))
  imputing: size * folds * incomplete * missforest_trees * missforest_sweeps / 1200
  refits: 21 * whole * (pipelines / 7) * (models / 9)
  grid: (6.5 if incomplete else 3) * row + 2 * imputing
  imputation: 4 + 0.45 * grid
  scaling_and_balancing: 4 + 0.45 * grid
  case_deletion: 2 + 0.1 * grid
  tuning: 3 + folds * size
  test_evaluation: 3 + refits
  conformal: 4 + 0.6 * row + 0.2 * repeated_splits * size + 4 * whole
  shap: 4 + 3 * folds * size
  mice_sensitivity: 2 + mice_imputations * (folds * size + 2 * whole + 0.15 * tries * size)
  risk_model: 4 + 1.8 * (nested_folds + 1) * whole + 1.5 * (instability_refits + 2 * nested_folds) * size
  comparison: 2 + nested_grid * nested_folds * grid

manuscript:
  methods:
    Participants: [data_source, setting, dates, eligibility, treatments, participant_flow, rows, repeats]
    Outcome: [outcome, outcome_definition, outcome_assessors, outcome_blinding]
    Predictors: [predictors, predictor_choice, predictor_definitions, predictor_assessors, encoding]
    Data checks: [data_preparation, checks]
    Sample size: [study_size, sample_size]
    Missing data: [missing]
    Pipelines and models: [split, cohort_differences, search, pipelines, imbalance, subsample, limits]
    Conformal prediction: [ccirm]
    The risk model: [building, output, computing, poor_input, nested]
    Statistical analysis: [measures, clusters, subgroups, fairness]
    Software: [software]
  results:
    Participants:
      [results.cohort, results.gaps, figure participant_flow, table table_one, table characteristics_by_split]
    Pipelines and models: [results.selected, figure test_f1, table test_contrasts]
    Conformal sets from CCIRM: [results.sets, results.repeated_splits, table conformal]
    The risk model: [results.risk_model, table risk_model_performance, figure risk_model_calibration, table risk_model_members]
    Net benefit: [results.net_benefit, figure decision_curve]
    Subgroups: [results.subgroups, table subgroups]
    Comparison with other models:
      [results.comparisons, results.match, table model_comparison, table existing_scores, table nested_comparison]
    Stability: [results.stability, figure instability]
  priority: [table table_one, table risk_model_performance, figure risk_model_calibration, user, figure participant_flow,
    figure test_f1, table conformal, figure decision_curve]
  references:
    Sadek, Rehman et al.: "Sadek, Rehman et al. From raw clinical data to robust prediction: an AI framework for early lymphedema
      detection. BMC Med Res Methodol 2026. doi:10.1186/s12874-026-02805-4"
    Ünal and Gürfidan: "Ünal and Gürfidan. Uncertainty-aware machine learning for predicting axillary lymph node metastasis using
      breast MRI. Breast Cancer: Targets and Therapy 2026. doi:10.2147/BCTT.S599211"
