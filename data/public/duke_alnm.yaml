format: 1
data: duke_alnm.csv
title: Axillary node metastasis from MRI and biopsy (Duke)
outcome: node_metastasis
event: present
id: patient
subgroups: [menopause, subtype]
predictors: all
labels:
  node_metastasis: {name: Node metastasis, levels: {absent: Node-negative, present: Node-positive}}
  age: {name: Age, unit: years}
  menopause: Menopause
  er: ER
  pr: PR
  her2: HER2
  subtype: Molecular subtype
  grade_tubule: Tubule grade
  grade_nuclear: Nuclear grade
  grade_mitotic: Mitotic grade
  histology: Histology
  side: Side
  mri_size_mm: {name: Size on MRI, unit: mm}
  mri_multifocal: Multifocal on MRI
  mri_contralateral: Other breast involved on MRI
  mri_suspicious_nodes: Suspicious nodes on MRI
  mri_skin_nipple: Skin or nipple involved on MRI
  mri_chest_wall: Chest wall involved on MRI
reporting:
  data_source: >-
    The data are those of Saha et al., Duke-Breast-Cancer-MRI, The Cancer Imaging Archive,
    doi:10.7937/TCIA.e3sv-re93. Node stage is partly clinical, so suspicious nodes on MRI may have informed the
    outcome. The risk model's recipe was chosen partly on this cohort, which flatters it a little.
  data_preparation: >-
    The event is a node stage of N1 or higher. Tumour size is the longer side of its annotated box within the slice.
