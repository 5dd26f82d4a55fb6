# What `tools/dev` installs into .deps/torch for the tests that need PyTorch.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch=2.13.*=cpu_generic*
  - numpy
  - pytest
  - pip
  - pip: [transformers==5.27.1]
