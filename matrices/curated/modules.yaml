# The package that a lock adds when another imports this module and does not declare it. A module that is not here
# is added only if a package of the set declares its namesake, or did when the importer came out: a guessed name could
# be a stranger's.
matrix-version: 1
rows:
  - id: common
    source: the file lists of these packages' wheels
    modules:
      {pkg_resources: setuptools, setuptools: setuptools, distutils: setuptools, yaml: pyyaml, PIL: pillow,
       cv2: opencv-python-headless, sklearn: scikit-learn, skimage: scikit-image, dateutil: python-dateutil,
       bs4: beautifulsoup4, attr: attrs, dotenv: python-dotenv, git: gitpython, pynvml: nvidia-ml-py,
       requests: requests, six: six, scipy: scipy, numpy: numpy, pandas: pandas, packaging: packaging, psutil: psutil,
       tqdm: tqdm, pytz: pytz, click: click, rich: rich, einops: einops, matplotlib: matplotlib, jinja2: jinja2,
       sentencepiece: sentencepiece, typing_extensions: typing-extensions, importlib_metadata: importlib-metadata,
       torch: torch, torchvision: torchvision, torchaudio: torchaudio, httpx: httpx, urllib3: urllib3, pydantic: pydantic}
