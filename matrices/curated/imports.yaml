# The package that `--code` adds when the user's code imports this module and the repository does not name it.
# modules.yaml counts too. `lock` also checks that the chosen release holds the module.
#   namesakes: modules whose package has the module's own name
#   large: added only for an import that runs at start-up, and not for one inside a function
matrix-version: 1
rows:
  - id: other-names
    source: &wheels the file lists of these packages' wheels; tests/repository/test_known.py reads them again
    modules:
      {google.protobuf: protobuf, hydra: hydra-core, absl: absl-py, tensorboardX: tensorboardx, faiss: faiss-cpu,
       Levenshtein: levenshtein, open_clip: open-clip-torch, ruamel.yaml: ruamel-yaml, Bio: biopython,
       fitz: pymupdf, docx: python-docx, jwt: pyjwt, zmq: pyzmq, IPython: ipython, mpl_toolkits: matplotlib,
       GPUtil: gputil, pywt: pywavelets, umap: umap-learn, imblearn: imbalanced-learn, nacl: pynacl}
  - id: training
    source: *wheels
    namesakes:
      [transformers, tokenizers, datasets, accelerate, peft, trl, diffusers, bitsandbytes, safetensors, huggingface_hub,
       evaluate, timm, sentence_transformers, pytorch_lightning, lightning, torchmetrics, torchao, optimum, tiktoken,
       loralib, fairscale, kornia, albumentations, lpips, torchsde, torchdiffeq, torchinfo, ema_pytorch, prodigyopt,
       schedulefree, lion_pytorch, webdataset, gymnasium, gym, torch_geometric, tensordict, opt_einsum]
  - id: logging-and-settings
    source: *wheels
    namesakes:
      [wandb, tensorboard, mlflow, swanlab, loguru, fire, omegaconf, tyro, typer, yacs, easydict, ml_collections,
       termcolor, colorama, tabulate, prettytable, toml, tomli, configargparse, jsonargparse, optuna, ipdb, ipywidgets]
  - id: text-and-metrics
    source: *wheels
    namesakes:
      [nltk, jieba, regex, ftfy, sacrebleu, sacremoses, rouge_score, rouge_chinese, bert_score, seqeval, jiwer,
       editdistance, rapidfuzz, langdetect, math_verify, sympy, openai, anthropic]
  - id: data
    source: *wheels
    namesakes:
      [pyarrow, h5py, lmdb, jsonlines, ujson, orjson, msgpack, zstandard, openpyxl, lxml, polars, imageio, av, decord,
       librosa, soundfile, pycocotools, seaborn, plotly, networkx, numba, joblib, dill, cloudpickle, filelock, fsspec,
       aiohttp, boto3, gdown, tenacity, shortuuid, more_itertools, natsort, statsmodels, fastapi, uvicorn, flask]
  - id: large
    source: *wheels
    large: true
    namesakes:
      [deepspeed, flash_attn, xformers, vllm, unsloth, liger_kernel, tensorflow, jax, flax, ray, gradio, streamlit,
       spacy, onnx, onnxruntime, modelscope, lm_eval, xgboost, lightgbm, mpi4py]
