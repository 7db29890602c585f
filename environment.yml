name: medeval
channels:
  - conda-forge
dependencies:
  - python=3.15
  - pip
  # For Python 3.15, conda-forge lacks most of these, or has an older release.
  - pip:
      - --constraint requirements.txt
      - beautifulsoup4
      - filelock
      - imagecodecs
      - ipykernel
      - ipython
      - ipywidgets>=8
      - jinja2>=3.1
      - joblib>=1.3
      - jupyter_client
      - jupyterlab
      - latex2mathml
      - matplotlib>=3.9
      - mistune>=3
      - nbclient
      - nbconvert>=7.16
      - nbformat
      - numpy>=2
      - openpyxl
      - pandas>=3
      - papermill>=2.6
      - pillow
      - platformdirs
      - pydicom>=3
      - pygments
      - pylibjpeg
      - pylibjpeg-openjpeg
      - requests
      - safetensors
      - scikit-learn>=1.10
      - scipy
      - seaborn
      - sphinx-revealjs>=3
      - tabulate
      - threadpoolctl
      - timm>=1.0.15
      - torch>=2.11
      - torchvision
      - tqdm
      - urllib3>=2.2
      - grad-cam
      - hypothesis
      - mypy
      - nbval
      - playwright
      - pytest
      - pytest-xdist
      - ruff
variables:
  MEDEVAL_CONDA: "1" # tells make to use this environment
