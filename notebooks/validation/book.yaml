# A model in another cohort. `riskbook validate` runs it.
kicker: External validation · riskbook
borrows: {00_summary: model/00_abstract, 02_performance: model/03_validation, 04_reporting: 13_reporting}
runs_last: ["04", "00"]

manuscript:
  abstract:
    Methods: [population]
  methods:
    Participants: [data_source, setting, dates, eligibility, treatments, participant_flow, rows, repeats]
    Outcome: [outcome, no_time, outcome_definition, outcome_assessors, outcome_blinding]
    The model: [building, cohort_differences, predictors, predictor_definitions, predictor_assessors, encoding,
      output, computing, poor_input]
    Data checks: [data_preparation, checks]
    Sample size: [study_size, sample_size]
    Missing data: [missing]
    Statistical analysis: [split, imbalance, measures, clusters, subgroups, fairness]
    Updating: [updating]
    Software: [software]
  results:
    Participants: [results.cohort, results.follow_up, figure participant_flow, table case_mix, table sample_size]
    Performance: [results.performance, results.hazards, table performance, figure calibration, figure roc, table equation,
      results.horizons, table horizons, figure horizons]
    Centres: [results.centres, figure centres, table centres, figure centre_calibration]
    Clinical use:
      [results.net_benefit, figure decision_curve, table centre_net_benefit, table cut_offs, results.risk_groups,
      table risk_groups, figure incidence]
    Subgroups: [results.subgroups, table subgroups, table subgroup_net_benefit]
    Updating: [results.updating, table recalibration]
  discussion:
    interpretation: [conclusion]
    limitations: [discussion.limits]
  priority: [table case_mix, table performance, figure calibration, user, figure participant_flow, figure decision_curve,
    table recalibration, figure centres, figure incidence]
  supplement: [table equation, table sample_size]
