format: 1
title: Coronary stenosis at angiography (UCI)
predicts: Stenosis above 0
provenance:
  - 'Fitted to 920 patients with 509 events, by riskbook 0.2.0.'
  - 'Judged by 5-fold cross-validation, its AUC was 0.90 (95% CI 0.87 to 0.93) and its calibration slope 1.02 (95% CI 0.84 to 1.21).'
limits:
  - It has not been validated in another cohort.
  - 'Gaps in Cholesterol, High fasting sugar, ST slope and Vessels seen carry risk, which may not hold elsewhere.'
  - The cohort may be too small for so many predictors.
study:
  outcome: num
  id: patient
  event: [{above: 0}]
  missing: {chol: [0], trestbps: [0]}
most_gaps: 8
predictors:
  cp: {label: Chest pain, levels: [1, 2, 3, 4], names: {1: typical angina, 2: atypical angina, 3: not anginal, 4: no symptoms}, typical: 4}
  ca: {label: Vessels seen, range: [0, 3], typical: 0, gaps: 0.66}
  sex: {label: Sex, levels: [0, 1], names: {0: female, 1: male}, typical: 1}
  thal: {label: Thallium scan, levels: [3, 6, 7], names: {3: normal, 6: fixed defect, 7: reversible defect}, typical: 3, gaps: 0.53}
  slope: {label: ST slope, levels: [1, 2, 3], names: {1: upsloping, 2: flat, 3: downsloping}, typical: 2, gaps: 0.34}
  exang: {label: Angina on exercise, levels: [0, 1], names: {0: no, 1: yes}, typical: 0, gaps: 0.06}
  oldpeak: {label: ST depression, range: [-3, 6.5], typical: 0.5, gaps: 0.067}
  chol: {label: Cholesterol, range: [50, 650], typical: 239, gaps: 0.22}
  fbs: {label: High fasting sugar, levels: [0, 1], names: {0: no, 1: yes}, typical: 0, gaps: 0.098}
  thalach: {label: Highest heart rate, range: [55, 205], typical: 140, gaps: 0.06}
  age: {label: Age, range: [25, 80], typical: 54}
  trestbps: {label: Resting blood pressure, range: [75, 205], typical: 130, gaps: 0.065}
terms:
  f1: 0 if missing(cp) else -1.0039 * (cp == "1") - 1.9236 * (cp == "2") - 1.3203 * (cp == "3")
  x2: '0 if missing(ca) else min(max(ca, 0), 3)'
  f2: '1.24474 * x2 - 0.115165 * max(x2, 0) ** 3 + 0.17275 * max(x2 - 1, 0) ** 3 + 1.2692 * missing(ca)'
  x3: '1 if missing(sex) else min(max(sex, 0), 1)'
  f3: 1.1136 * x3
  f4: -0.1917 if missing(thal) else 0.6599 * (thal == "6") + 0.9294 * (thal == "7")
  f5: -0.9429 if missing(slope) else -0.686 * (slope == "1") - 0.528 * (slope == "3")
  x6: '0 if missing(exang) else min(max(exang, 0), 1)'
  f6: 0.8577 * x6 + 0.1864 * missing(exang)
  x7: '0.5 if missing(oldpeak) else min(max(oldpeak, -1), 4.2)'
  f7: '0.17047 * x7 + 0.046011 * max(x7, 0) ** 3 - 0.069016 * max(x7 - 1, 0) ** 3 + 0.02301 * max(x7 - 3, 0) ** 3 + 0.2978 * missing(oldpeak)'
  x8: 'log(239 if missing(chol) else min(max(chol, 126), 491))'
  f8: '0.71404 * x8 + 2.03817 * max(x8 - 5.12, 0) ** 3 - 8.9199 * max(x8 - 5.39, 0) ** 3 + 9.5294 * max(x8 - 5.57, 0) ** 3 - 2.648 * max(x8 - 5.83, 0) ** 3 + 0.6727 * missing(chol)'
  x9: '0 if missing(fbs) else min(max(fbs, 0), 1)'
  f9: 0.3723 * x9 + 0.9302 * missing(fbs)
  x10: '140 if missing(thalach) else min(max(thalach, 70), 190)'
  f10: '-0.0112973 * x10 + 0.0000013049 * max(x10 - 95, 0) ** 3 - 0.0000043729 * max(x10 - 126, 0) ** 3 + 0.000004253 * max(x10 - 150, 0) ** 3 - 0.00000119 * max(x10 - 178, 0) ** 3 + 0.1864 * missing(thalach)'
  x11: '54 if missing(age) else min(max(age, 30), 75)'
  f11: '0.002771 * x11 + 0.000038514 * max(x11 - 37, 0) ** 3 - 0.000200536 * max(x11 - 51, 0) ** 3 + 0.00022152 * max(x11 - 58, 0) ** 3 - 0.0000595 * max(x11 - 68, 0) ** 3'
  x12: '130 if missing(trestbps) else min(max(trestbps, 95), 192)'
  f12: '0.0052245 * x12 - 0.0000013131 * max(x12 - 106, 0) ** 3 + 0.0000047411 * max(x12 - 122, 0) ** 3 - 0.0000054425 * max(x12 - 140, 0) ** 3 + 0.000002015 * max(x12 - 160.2, 0) ** 3 + 0.4624 * missing(trestbps)'
  lp: -4.9911 + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8 + f9 + f10 + f11 + f12
risk: logistic(lp)
