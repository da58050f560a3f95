format: 2
title: Ours </script><b>$x$
predicts: died
smoke_run: True
threshold: 0.3
provenance:
  - 'Fitted to 700 patients with 244 events, …'
  - 'Judged by leaving out each of 3 centres in turn, its AUC was 0.78 (95% CI 0.69 to 0.85) and its calibration slope 0.99 (95% CI 0.57 to 1.40).'
limits:
  - 'It is from a smoke run, which only exercises the code. Its risks are not results.'
  - It needs checking in any new setting.
  - The cohort may be too small for so many predictors.
study:
  outcome: died
  id: patient
  recode: {sex: {female: [F], male: [M]}}
  missing: {Hb (g/dL): [999]}
  derive: {bmi: kg / (cm / 100) ** 2}
most_gaps: 2
unseen_levels: missing
predictors:
  age: {label: </script><b>$x$, unit: years, range: [30, 90], typical: 59.9}
  sex: {levels: [female, male], names: {male: =man}, typical: male, withheld: values}
  bmi: {range: [10, 40], typical: 25.8, gaps: 0.11}
  Hb (g/dL): {range: [7.5, 17.5], typical: 13.1, gaps: 0.2}
  kg: {range: [40, 105], typical: 75, gaps: 0.11}
  cm: {range: [145, 200], typical: 169.9}
terms:
  x1: '59.9 if missing(age) else min(max(age, 32.9), 85.5)'
  f1: '0.106181 * x1 + 0.000016854 * max(x1 - 43.8, 0) ** 3 - 0.000027466 * max(x1 - 55.8, 0) ** 3 + 0.00000094 * max(x1 - 63.1, 0) ** 3 + 0.0000097 * max(x1 - 76, 0) ** 3'
  f2: 0 if missing(sex) else -0.3455 * (sex == "female") + 0.3397 * (sex == "male")
  x3: '25.8 if missing(bmi) else min(max(bmi, 13.23), 39.48)'
  f3: '0.050671 * x3 + 0.00020848 * max(x3 - 18.1, 0) ** 3 - 0.00075394 * max(x3 - 23.9, 0) ** 3 + 0.00067478 * max(x3 - 27.8, 0) ** 3 - 0.000129 * max(x3 - 34.9, 0) ** 3 + 0.0349 * missing(bmi)'
  x4: '13.1 if missing(`Hb (g/dL)`) else min(max(`Hb (g/dL)`, 7.8), 17.1)'
  f4: '-0.074901 * x4 + 0.0041417 * max(x4 - 9.6, 0) ** 3 - 0.0165454 * max(x4 - 12.24, 0) ** 3 + 0.016063 * max(x4 - 13.8, 0) ** 3 - 0.0037 * max(x4 - 16.1, 0) ** 3 + 0.0025 * missing(`Hb (g/dL)`)'
  lp: -7.8283 + f1 + f2 + f3 + f4
risk: logistic(lp)
