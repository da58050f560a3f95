format: 2
title: 'Simulated relapse model, updated'
horizon: 5
time_unit: years
threshold: 0.3
provenance:
  - 'Validated in 1,200 observations with 346 events, and given recalibration: its AUC there was 0.72 (95% CI 0.69 to 0.75).'
limits:
  - The update was not validated in any further patients.
predictors:
  a: {range: [-4, 4], typical: -0.073}
  b: {levels: [0, 1], typical: 0}
terms:
  old_risk: 'min(max(logistic(1.3 * a + 0.6 * b - 0.5), 0.0001), 0.9999)'
  old_lp: log(old_risk / (1 - old_risk))
risk: logistic(-0.466 + 0.7114 * old_lp)
