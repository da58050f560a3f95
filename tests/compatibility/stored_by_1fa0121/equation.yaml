format: 1
title: home
predicts: y
provenance:
  - 'Fitted to 200 patients with 82 events, by riskbook 0.2.0.'
  - 'Judged by 2-fold cross-validation, its AUC was 0.76 (95% CI 0.63 to 0.88) and its calibration slope 0.90 (95% CI 0.43 to 1.38).'
limits:
  - 'It is from a smoke run, which only exercises the code. Its risks are not results.'
  - 'The model ranked patients better than chance, but its risks are of no proven use.'
  - It has not been validated in another cohort.
  - The signal is too weak or unsure to show whether it is calibrated.
  - 'A patient''s risk moves by 6 points, on average, between refits.'
  - The cohort may be too small for so many predictors.
study:
  outcome: y
  id: id
  recode: {smoker: {yes: [Y], no: [N]}}
  derive: {crp: log(crp)}
most_gaps: 1
predictors:
  age: {range: [35, 85], typical: 62}
  smoker: {levels: [no, yes], typical: no}
  crp: {range: [-1.5, 4.5], typical: 0.916, gaps: 0.085}
  stage: {levels: [I, II, III], typical: II, gaps: 0.07}
  flag: {levels: [0, 1], typical: 0}
terms:
  x1: '62 if missing(age) else min(max(age, 41), 83)'
  f1: '0.059281 * x1 + 0.00001986 * max(x1 - 42, 0) ** 3 - 0.000060974 * max(x1 - 57, 0) ** 3 + 0.00006239 * max(x1 - 70.3, 0) ** 3'
  f2: 0 if missing(smoker) else 1.1264 * (smoker == "yes")
  x3: '0.916 if missing(crp) else min(max(crp, -0.693), 2.98)'
  f3: '0.39054 * x3 + 0.050451 * max(x3 + 0.357, 0) ** 3 - 0.149451 * max(x3 - 0.571, 0) ** 3 + 0.11145 * max(x3 - 1.22, 0) ** 3 - 0.012 * max(x3 - 2.62, 0) ** 3 + 0.0246 * missing(crp)'
  f4: -0.1019 if missing(stage) else -0.274 * (stage == "I") + 0.6493 * (stage == "III")
  x5: '0 if missing(flag) else min(max(flag, 0), 1)'
  f5: 0.2123 * x5
  lp: -5.6405 + f1 + f2 + f3 + f4 + f5
risk: logistic(lp)
