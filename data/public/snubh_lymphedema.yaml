format: 1
data: snubh_lymphedema.csv
title: Lymphedema after breast cancer surgery (SNUBH)
outcome: lymphedema
event: 1
id: patient
categorical: [reconstruction, taxane]
predictors: all
labels:
  lymphedema: {name: Lymphedema, levels: {0: No lymphedema, 1: Lymphedema}}
  age: {name: Age, unit: years}
  nodes_harvested: Nodes harvested
  radiation_fractions: Radiation fractions
  radiation_dose_gy: {name: Radiation dose, unit: Gy}
  reconstruction: Reconstruction
  taxane: Taxane
  chemotherapy: Chemotherapy
  axillary_radiotherapy: Axillary radiotherapy
  Potassium.serum: Serum potassium
  Sodium.serum: Serum sodium
  Chloride.serum: Serum chloride
  Segmented.neutrophil: Segmented neutrophil
reporting:
  data_source: >-
    The data are those of Trinh et al., Scientific Reports 2023, doi:10.1038/s41598-023-46567-1. The source does not
    say when blood was drawn. Its chemotherapy column is identical to having had radiotherapy, so it may not record
    chemotherapy. The risk model's recipe was chosen partly on this cohort, which flatters it a little.
  data_preparation: >-
    Age was cut to whole years and capped at 90. Record numbers, dates, sex and an interval that only events have
    were dropped.
