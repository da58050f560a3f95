format: 1
title: Recurrence or death after breast cancer surgery (Rotterdam)
predicts: Recurrence or death
horizon: 5
time_unit: years
provenance:
  - 'Fitted to 2,982 patients with 1,275 events, by riskbook 0.2.0.'
  - 'Judged by 5-fold cross-validation, its AUC was 0.73 (95% CI 0.70 to 0.75) and its calibration slope 0.93 (95% CI 0.78 to 1.08).'
limits:
  - It has not been validated in another cohort.
  - 'Its calibration curve bends: 83% had the event where 90% was predicted.'
  - Hazards were not proportional over follow-up.
study:
  outcome: recurred_or_died
  time: years
  id: pid
  derive: {years: (rtime if recur == 1 else dtime) / 365.25, recurred_or_died: 'max(recur, death)'}
most_gaps: 0
predictors:
  nodes: {label: Positive nodes, range: [0, 35], typical: 1}
  size: {label: Tumour size, unit: mm, levels: [20-50, <=20, '>50'], typical: <=20}
  pgr: {label: Progesterone receptor, range: [0, 5500], typical: 41}
  grade: {label: Grade, levels: [2, 3], typical: 3}
  age: {label: Age, unit: years, range: [20, 95], typical: 54}
  hormon: {label: Hormonal therapy, levels: [0, 1], names: {0: no, 1: yes}, typical: 0}
  meno: {label: After menopause, levels: [0, 1], names: {0: no, 1: yes}, typical: 1}
terms:
  x1: 'log(1 + (1 if missing(nodes) else min(max(nodes, 0), 23)))'
  f1: '0.55407 * x1 + 0.000496 * max(x1, 0) ** 3 - 0.00087 * max(x1 - 1.1, 0) ** 3 + 0.0004 * max(x1 - 2.56, 0) ** 3'
  f2: 0 if missing(size) else 0.2943 * (size == "20-50") + 0.4835 * (size == ">50")
  x3: 'log(6 + (41 if missing(pgr) else min(max(pgr, 0), 1620)))'
  f3: '-0.01981 * x3 - 0.0213663 * max(x3 - 1.79, 0) ** 3 + 0.047042 * max(x3 - 2.94, 0) ** 3 - 0.039077 * max(x3 - 4.8, 0) ** 3 + 0.0134 * max(x3 - 6.53, 0) ** 3'
  x4: '3 if missing(grade) else min(max(grade, 2), 3)'
  f4: 0.29384 * x4
  x5: '54 if missing(age) else min(max(age, 28), 84)'
  f5: '-0.021822 * x5 + 0.0000089046 * max(x5 - 35, 0) ** 3 + 0.000013828 * max(x5 - 49, 0) ** 3 - 0.000047573 * max(x5 - 61, 0) ** 3 + 0.0000248 * max(x5 - 77, 0) ** 3'
  x6: '0 if missing(hormon) else min(max(hormon, 0), 1)'
  f6: -0.3424 * x6
  x7: '1 if missing(meno) else min(max(meno, 0), 1)'
  f7: 0.1707 * x7
  lp: -0.2458 + f1 + f2 + f3 + f4 + f5 + f6 + f7
risk: 1 - 0.58733 ** exp(lp)
