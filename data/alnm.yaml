# Simulated patients in the shape of the cohort of Ünal and Gürfidan (doi:10.2147/BCTT.S599211).
# The variables follow their text, and the effects are invented: see docs/simulated-cohorts.md.
format: 1
title: Axillary lymph node metastasis from MRI and biopsy (simulated cohort)
simulate: {cohort: alnm, patients: 204, seed: 42}
outcome: node_metastasis
event: 1  # present; 2 is absent
predicted_at: before surgery, after MRI and biopsy
id: patient
predictors: all
ordinal:
  birads: [4, 5]
  grade: [1, 2, 3]
subgroups: [er]
labels:
  node_metastasis: {name: Node metastasis, levels: {1: Node-positive, 2: Node-negative}}
  age: {name: Age, unit: years}
  side: Side
  size_over_20mm: Tumour over 20 mm
  multifocal: Multifocal or multicentric
  birads: BI-RADS category
  enhancement: Enhancement
  marked_bpe: Moderate or marked BPE
  adjacent_vessel: Adjacent vessel sign
  peritumoral_oedema: Peritumoral oedema
  prepectoral_oedema: Prepectoral oedema
  dwi_rim: DWI rim sign
  tumour_adc: {name: Tumour ADC, unit: µm²/ms}
  peritumoral_adc: {name: Peritumoral ADC, unit: µm²/ms}
  adc_ratio: ADC ratio
  grade: Grade
  ductal: Invasive ductal
  lobular: Invasive lobular
  dcis: Accompanying DCIS
  er: {name: ER positive, levels: {0: no, 1: yes}}
  pr: PR positive
  her2: HER2 positive
  ki67_high: Ki-67 of 14% or more
  subtype: Molecular subtype
