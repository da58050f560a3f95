format: 1
data: cervical_biopsy.csv
title: A positive cervical biopsy (UCI)
outcome: Biopsy
predictors: all
exclude: [Hinselmann, Schiller, Cytology]
repeats: none
reporting:
  data_source: >-
    The data are those of Fernandes et al., UCI Machine Learning Repository, data set 383.
  data_preparation: >-
    The three other screening results were left out, since they are outcomes too. Rows that are alike were taken to
    be different patients.
