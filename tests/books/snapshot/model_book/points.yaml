format: 2
title: Ours </script><b>$x$
predicts: died
smoke_run: True
threshold: 0.3
provenance:
  - 'Fitted to 700 patients with 244 events, …'
  - 'Validated by internal-external cross-validation across 3 centres, its AUC was 0.76 (95% CI 0.67 to 0.83) and its calibration slope 0.98 (95% CI 0.56 to 1.40).'
limits:
  - 'It is from a smoke run, which only exercises the code. Its risks are not results.'
  - It needs validation in any new setting.
  - 'It is not the paper''s primary model, whose limits may apply too.'
study:
  outcome: died
  id: patient
  recode: {sex: {female: [F], male: [M]}}
  derive: {bmi: kg / (cm / 100) ** 2}
missing_data: multiple_imputation
most_gaps: 1
unseen_levels: missing
predictors:
  age: {label: </script><b>$x$, unit: years, range: [30, 90], typical: 59.9}
  sex: {levels: [female, male], names: {male: =man}, typical: male, withheld: values}
  bmi: {range: [10, 40], typical: 25.8, gaps: 0.11}
  kg: {range: [40, 105], typical: 75, gaps: 0.11}
  cm: {range: [145, 200], typical: 169.9}
terms:
  p1: 5 if missing(age) else 3 * (age >= 50) + 2 * (age >= 60) + 2 * (age >= 65) + 3 * (age >= 70)
  p2: 1 if missing(sex) else 1 - (sex == "female") + (sex == "male")
  p3: 1 if missing(bmi) else (bmi >= 22) + (bmi >= 26) + (bmi >= 33)
  points: p1 + p2 + p3
risk: logistic(-3.0803 + 0.3416 * points)
