channels:
  - conda-forge
dependencies:
  - python=3.11
  - numpy=2.4
  - scipy=1.17
  - h5py=3.16
  - pydantic=2.14
  - onnxruntime=1.26
  - pip
  - pip:
      - segyio==1.9.*
