format: 1
data: nhefs_death.csv
title: Death by 1992 among smokers (NHEFS)
outcome: death
predicted_at: at the visit in 1982
id: seqn
predictors: [sex, age, race, income, marital, education, ht, wt71, wt82, sbp, dbp, cholesterol, smokeintensity, smokeyrs,
  qsmk, asthma, bronch, hf, hbp, diabetes, hbpmed, alcoholfreq, alcoholhowmuch, active, exercise]
categorical: [marital]
missing: {hbp: [2], diabetes: [2], hbpmed: [2], alcoholfreq: [5]}
reporting:
  data_source: >-
    The data are from the NHANES I Epidemiologic Follow-up Study, as selected by Hernán and Robins for Causal
    Inference, and as R's causaldata package has them. The equation's recipe was chosen partly on this cohort.
