name: riskbook
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pytorch-cpu
  - pip
  - pip:
      - --editable .[tabpfn,dask,lab,public]
