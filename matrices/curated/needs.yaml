# What a package needs of the GPU, or of the machine that installs it, beyond what its metadata says.
#   triton: it cannot work without Triton kernels    nvcc: it is compiled against the installed torch
#   requires: what stands for its dependencies until the chosen release is read, so that uv need not build it
#   nvcc-at-run-time: it compiles on first use
#   compiles-with: the torch that its source compiles against
matrix-version: 1
rows:
  - {id: bitsandbytes, package: bitsandbytes, min-capability: "5.0", reason: "4-bit and 8-bit kernels start at Maxwell", source: "bitsandbytes-foundation/bitsandbytes docs/source/installation.mdx at 0.43.3"}
  - {id: unsloth, package: unsloth, min-capability: "7.0", triton: true, reason: "Triton cannot compile its kernels for older GPUs", source: "unslothai/unsloth#512"}
  - {id: vllm, package: vllm, min-capability: "7.0", triton: true, reason: "its kernels start at Volta", source: "vllm-project/vllm CMakeLists.txt, CUDA_SUPPORTED_ARCHS"}
  - {id: liger-kernel, package: liger-kernel, min-capability: "7.0", triton: true, reason: "Triton cannot compile its kernels for older GPUs", source: "https://github.com/linkedin/Liger-Kernel; unslothai/unsloth#512"}
  - {id: xformers, package: xformers, versions: ">=0.0.31", min-capability: "7.5", reason: "it dropped the V100 and older GPUs", source: "facebookresearch/xformers CHANGELOG.md, 0.0.31"}
  - {id: flash-attn-2.8, package: flash-attn, versions: ">2.7.3,<=2.8.3.post2", min-capability: "8.0", nvcc: true, compiles-with: ">=2.2,<2.14", requires: [torch, einops], reason: "FlashAttention 2 needs Ampere or newer", source: "Dao-AILab/flash-attention README.md and setup.py at v2.8.3; flash-attention#2863"}
  - {id: flash-attn-2.0, package: flash-attn, versions: ">=2,<=2.7.3", min-capability: "8.0", nvcc: true, compiles-with: ">=1.12,<2.14", requires: [torch, einops], reason: "FlashAttention 2 needs Ampere or newer", source: "the README in the sdists of flash-attn 2.0.9 to 2.7.3; flash-attention#2863"}
  - {id: flash-attn, package: flash-attn, versions: ">=2", min-capability: "8.0", nvcc: true, compiles-with: ">=2.2", requires: [torch, einops], reason: "FlashAttention 2 needs Ampere or newer", source: "Dao-AILab/flash-attention README.md and setup.py at v2.8.3"}
  - {id: flash-attn-1, package: flash-attn, versions: "<2", min-capability: "7.5", nvcc: true, requires: [torch, einops], reason: "FlashAttention 1 needs Turing or newer", source: "Dao-AILab/flash-attention README.md of the 1.x releases"}
  - {id: deepspeed, package: deepspeed, nvcc: true, nvcc-at-run-time: true, source: "https://www.deepspeed.ai/tutorials/advanced-install/"}
  - {id: mamba-ssm, package: mamba-ssm, nvcc: true, requires: [torch, ninja, einops, transformers, packaging], source: "the metadata of the mamba-ssm sdists, 1.0.1 to 2.3.2.post1"}
  - {id: causal-conv1d, package: causal-conv1d, nvcc: true, requires: [torch, packaging, ninja], source: "setup.py in the causal-conv1d 1.5.2 sdist"}
