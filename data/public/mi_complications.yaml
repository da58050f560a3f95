format: 1
data: mi_complications.csv
title: In-hospital death after myocardial infarction (UCI)
outcome: died
event: 1
id: ID
subgroups: [SEX]
predictors: all
reporting:
  data_source: >-
    The data are those of Golovenkin et al., UCI Machine Learning Repository, doi:10.24432/C53P5M. The risk model's
    recipe was chosen partly on this cohort, which flatters it a little.
  data_preparation: >-
    The event is death from any cause. Complications, and records from days 1 to 3, were dropped.
