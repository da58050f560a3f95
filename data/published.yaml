# Figures quoted from the two studies. They are the authors' results on the authors' data, never ours.
lymphedema:  # Sadek, Rehman et al., doi:10.1186/s12874-026-02805-4
  test_patients: 266
  test_events: 46  # implied by a stratified 20% of 228 events
  tabpfn_custom: {f1: 0.86, accuracy: 0.89}
ccirm:  # Ünal and Gürfidan, doi:10.2147/BCTT.S599211
  accuracy:
    ccirm: 0.9268
    svm: 0.9024
    random_forest: 0.8780
    extra_trees: 0.8537
    catboost: 0.8293
    xgboost: 0.8293
    decision_tree: 0.7073
claims:
  custom_best: Boosters' F1 0.78 to 0.81, against 0.52 to 0.56 under MissForest
  tabpfn_leads: F1 0.86 under Custom
  mice_between: F1 0.74, against 0.78 under Custom
  ccirm_best: Accuracy 0.93, against 0.71 to 0.90
