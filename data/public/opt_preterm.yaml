format: 1
data: opt_preterm.csv
title: Preterm birth in the OPT trial
outcome: Preg.ended...37.wk
event: "Yes"
id: PID
predictors: [Clinic, Group, Age, Black, Hisp, Education, Public.Asstce, Hypertension, Diabetes, BMI, Use.Tob, Use.Alc,
  Prev.preg, N.prev.preg, Live.PTB, Any.stillbirth, Spont.ab, BL.GE, BL..BOP, BL.PD.avg, BL.CAL.avg]
subgroups: [Clinic]
labels:
  Preg.ended...37.wk: Preterm birth
reporting:
  data_source: >-
    The data are those of Michalowicz et al., New England Journal of Medicine 2006, as R's medicaldata package has
    them. The equation's recipe was chosen partly on this cohort.
  data_preparation: >-
    Only what was known at enrolment was used.
