format: 1
data: hcc_death.csv
title: Death within a year of hepatocellular carcinoma (UCI)
outcome: 1_survives_0_dies
event: 0
predictors: all
labels:
  1_survives_0_dies: {name: Status at one year, levels: {0: Died, 1: Survived}}
reporting:
  data_source: >-
    The data are those of Santos et al., UCI Machine Learning Repository, data set 423.
