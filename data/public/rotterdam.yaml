format: 1
data: rotterdam.csv
book: model
title: Recurrence or death after breast cancer surgery (Rotterdam)
derive:
  years: (rtime if recur == 1 else dtime) / 365.25
  recurred_or_died: max(recur, death)
outcome: recurred_or_died
time: years
horizon: 5
id: pid
predictors: [age, meno, size, grade, nodes, pgr, er, hormon]
labels:
  recurred_or_died: Recurrence or death
  age: {name: Age, unit: years}
  meno: {name: After menopause, levels: {0: "no", 1: "yes"}}
  size: {name: Tumour size, unit: mm}
  grade: Grade
  nodes: Positive nodes
  pgr: Progesterone receptor
  er: Oestrogen receptor
  hormon: {name: Hormonal therapy, levels: {0: "no", 1: "yes"}}
reporting:
  data_source: >-
    The data are the Rotterdam tumour bank's, from Royston and Altman, BMC Medical Research Methodology 2013, as R's
    survival package has them.
