title: Simulated patients, as release 0.2.0 stored them
data: cohort.csv
outcome: died
id: patient
predictors: all
categorical: [code]
settings: {models: [logistic, lightgbm]}
