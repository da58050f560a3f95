# Simulated patients in the shape of the cohort of Sadek, Rehman et al. (doi:10.1186/s12874-026-02805-4).
# The variables and their effects are invented: see docs/simulated-cohorts.md.
format: 1
title: Lymphedema after breast cancer surgery (simulated cohort)
simulate: {cohort: lymphedema, patients: 1328, seed: 42}
outcome: lymphedema
event: 1
predicted_at: at the end of primary treatment
id: patient
predictors: all
ordinal:
  grade: [1, 2, 3]
  t_stage: [T1, T2, T3, T4]
  n_stage: [N0, N1, N2, N3]
subgroups: [axillary_surgery, postmenopausal]
labels:
  lymphedema: {name: Lymphedema, levels: {0: No lymphedema, 1: Lymphedema}}
  age: {name: Age, unit: years}
  bmi: {name: Body mass index, unit: kg/m²}
  postmenopausal: {name: Postmenopausal, levels: {0: no, 1: yes}}
  diabetes: Diabetes
  hypertension: Hypertension
  smoking: Smoking
  dominant_side: Surgery on dominant side
  histology: Histology
  grade: Grade
  t_stage: T stage
  n_stage: N stage
  breast_surgery: Breast surgery
  axillary_surgery: Axillary surgery
  nodes_harvested: Nodes harvested
  nodes_positive: Positive nodes
  chemotherapy: Chemotherapy
  taxane: Taxane
  radiotherapy: Radiotherapy
  nodal_radiotherapy: Nodal radiotherapy
  endocrine_therapy: Endocrine therapy
  seroma: Seroma
  wound_infection: Wound infection
  early_swelling: Early arm swelling
  pain_score: {name: Pain score, unit: 0 to 10}
