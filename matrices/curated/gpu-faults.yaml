# Libraries that have code for a GPU and are reported to fail on it. A row warns, and moves no choice of stack.
#   gpus: models, as gpus.yaml names them    torch, variants: the builds that bring those versions of the package
matrix-version: 1
rows:
  - id: cublas-12.1-h20
    gpus: [H20]
    package: nvidia-cublas-cu12
    versions: "==12.1.*"
    variants: [cu121]
    symptom: some matrix products end the process with "Floating point exception"
    remedy: Use a torch for CUDA 12.4 or newer.
    source: "pytorch/pytorch#152017; hiyouga/LlamaFactory#2750; InternLM/lmdeploy#3342"
  - id: nccl-2.26.2-rtx-pro-6000
    gpus: [RTX PRO 6000 Blackwell]
    package: nvidia-nccl-cu12
    versions: "==2.26.2"
    torch: "==2.7.*"
    variants: [cu128]
    symptom: across two of them, collectives of 512 KiB and more make an illegal memory access
    remedy: One GPU needs no change. For more, use a newer torch; NCCL 2.31.2 is reported to work.
    source: "NVIDIA/nccl#2418; the torch 2.7.0 and 2.7.1 wheels' metadata"
