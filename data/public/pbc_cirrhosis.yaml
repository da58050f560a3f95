format: 1
data: pbc_cirrhosis.csv
title: Cirrhosis at biopsy in primary biliary cholangitis (Mayo Clinic)
outcome: stage
event: {at_least: 4}
id: id
predictors: all
exclude: [time, status, trt]
reporting:
  data_source: >-
    The data are the Mayo Clinic's, from Therneau and Grambsch, Modeling Survival Data, 2000, as R's survival
    package has them. The equation's recipe was chosen partly on this cohort.
  data_preparation: >-
    Follow-up and the trial's arm were left out.
