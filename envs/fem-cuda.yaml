channels:
  - conda-forge
dependencies:
  - python=3.12
  - numpy=2.4
  - scipy=1.17
  - h5py=3.16
  - pydantic=2.14
  - threadpoolctl=3.7
  - pip
  - pip:
      - gprMax==4.0.2
      - torch==2.13.0
