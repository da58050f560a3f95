format: 1
data: heart_four_centres.csv
title: Coronary stenosis at angiography (UCI)
outcome: num
event: {above: 0}
id: patient
predictors: all
exclude: [centre]
subgroups: [centre, sex]
categorical: [cp, restecg, slope, thal]
missing: {chol: [0], trestbps: [0]}
labels:
  num: Stenosis
  age: Age
  sex: {name: Sex, levels: {0: female, 1: male}}
  cp: {name: Chest pain, levels: {1: typical angina, 2: atypical angina, 3: not anginal, 4: no symptoms}}
  trestbps: Resting blood pressure
  chol: Cholesterol
  fbs: {name: High fasting sugar, levels: {0: "no", 1: "yes"}}
  restecg: {name: Resting ECG, levels: {0: normal, 1: ST-T abnormality, 2: left ventricular hypertrophy}}
  thalach: Highest heart rate
  exang: {name: Angina on exercise, levels: {0: "no", 1: "yes"}}
  oldpeak: ST depression
  slope: {name: ST slope, levels: {1: upsloping, 2: flat, 3: downsloping}}
  ca: Vessels seen
  thal: {name: Thallium scan, levels: {3: normal, 6: fixed defect, 7: reversible defect}}
reporting:
  data_source: >-
    The data are those of Janosi, Steinbrunn, Pfisterer and Detrano, UCI Machine Learning Repository, data set 45.
    The equation's recipe was chosen partly on this cohort.
  data_preparation: >-
    The four centres' files were joined. A cholesterol or a blood pressure of 0 was taken as unknown.
