format: 1
data: mgus.csv
book: model
title: Malignancy after monoclonal gammopathy (Mayo Clinic)
derive:
  first_event: '"malignancy" if pstat == 1 else "died" if death == 1 else "none"'
outcome: first_event
event: malignancy
competing: [died]
time: ptime
horizon: 120
id: id
predictors: [age, sex, hgb, creat, mspike]
labels:
  ptime: {name: Follow-up, unit: months}
reporting:
  data_source: >-
    The data are those of Kyle et al., New England Journal of Medicine 2002, as R's survival package has them.
