# A researcher's own question, and a model that others can use. docs/architecture.md explains each key.
kicker: A prediction model · riskbook · {budget} budget
borrows: {01_cohort: 01_data_audit, 06_reporting: 13_reporting}
runs_last: ["06", "00"]
summary: [rows, events, model]

seconds:
  size: (0.3 + 0.7 * (columns / 28) ** 0.6 * (rows / 1328) ** 0.7) / cores
  model: 2 + (nested_folds + equation_refits / 5) * 0.3 * size
  validation: 2 + size
  comparisons: 2 + 2 * nested_folds * size
  using: 2 + size

manuscript:
  abstract:
    Methods: [population]
  methods:
    Participants: [data_source, setting, dates, eligibility, treatments, participant_flow, rows, repeats]
    Outcome: [outcome, no_time, outcome_definition, outcome_assessors, outcome_blinding]
    Predictors: [predictors, predictor_choice, predictor_definitions, predictor_assessors]
    Data checks: [data_preparation, checks]
    Sample size: [study_size, sample_size]
    Missing data: [missing]
    The model: [building, encoding, imbalance, limits, output, computing, poor_input]
    Validation: [split, cohort_differences, nested, clusters]
    Statistical analysis: [measures, comparisons, subgroups, fairness]
    Software: [software]
  results:
    Participants: [results.cohort, results.gaps, results.follow_up, figure participant_flow, table table_one,
      table table_one_by_centre]
    The model: [results.predictors, table ratios, figure associations, figure shapes, figure importance,
      results.hazards, table hazards_test, table period_ratios]
    Performance: [results.performance, table performance, figure calibration, figure roc, results.horizons,
      table horizons, figure horizons]
    Centres: [results.centres, figure centres, table centres, figure centre_calibration]
    Clinical use:
      [results.net_benefit, figure decision_curve, table centre_net_benefit, table cut_offs, results.risk_groups,
      table risk_groups, figure incidence]
    Subgroups and stability: [results.subgroups, table subgroups, table subgroup_net_benefit, results.stability,
      figure instability]
    Comparisons: [results.comparisons, table added, figure added_net_benefit, table added_net_benefit,
      table existing_scores, table existing_equations, figure existing_roc, figure existing_calibration,
      figure existing_net_benefit, table existing_net_benefit,
      table models, figure by_size, results.missing_data, table missing_data]
    Using the model: [results.using, table coefficients, table coding,
      table equation, table imputation, table worked_example, figure nomogram,
      table absent_predictors, results.points, table points_card, table points_risks, table points_observed,
      table points_performance]
  discussion:
    interpretation: [conclusion.question, conclusion]
    limitations: [discussion.limits]
  priority: [table table_one, table performance, figure calibration, user, table added, table existing_scores,
    table ratios, figure decision_curve, figure participant_flow, figure centres, table points_card]
  supplement: [table coefficients, table coding, table equation, table imputation, table worked_example]
