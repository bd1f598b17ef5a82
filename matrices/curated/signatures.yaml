# Error messages and their causes, for `doctor`. A row's id is its finding's code.
#   phrases: any one identifies the message. Only their letters, digits and underscores are compared, in either case.
#   causes:  the likeliest first. One is confirmed by any of its
#     seen:  findings of the environment ("code", or "code:package"), facts (see docs/doctor.md), or
#            other messages of the same log ("log:id"); or by any of its
#     clues: phrases close to the message.
#     only-with: it applies only to the phrases that hold this.    harmless: the message is then a false alarm.
#     fallback:  it is confirmed only where no other cause is, nor an earlier fallback.
matrix-version: 1
rows:
  # The GPU and the torch build
  - id: no-kernel-image
    phrases: [no kernel image is available for execution on the device]
    meaning: a library has no compiled code for this GPU
    source: "pytorch/pytorch#57922; hvoss-tech/AutoForge#59; d8ahazard/sd_dreambooth_extension#52"
    causes:
      - &too-new {id: gpu-too-new, seen: ["gpu-too-new:torch", ptx-only, no-gpu-code], text: "the GPU is newer than this torch build", remedy: &relock "Install a build with code for it: `envbuilder lock` picks one."}
      - &too-old {id: gpu-too-old, seen: ["gpu-too-old:torch"], text: "the GPU is older than this torch build", remedy: "Do not take the newest torch. `envbuilder lock` picks a build that still has code for it."}
      - {id: bnb-no-code, seen: [bnb-no-code], clues: [ops.cu], text: "the missing kernel is bitsandbytes', not torch's", remedy: "Keep torch, and install a bitsandbytes with code for this GPU."}
      - {id: other-library, seen: [torch-covers-gpu], fallback: true, text: "another library lacks the code, or the job ran on another kind of GPU", remedy: "The traceback names the library. Rebuild it with TORCH_CUDA_ARCH_LIST set for that GPU."}
  - id: capability-not-compatible
    phrases: [is not compatible with the current PyTorch installation]
    meaning: torch does not find this GPU in its list of compiled code
    source: "debpalash/VoiceStudio#1289; pytorch/pytorch#166185"
    causes:
      - *too-new
      - *too-old
      - {id: jetson, seen: [jetson], text: "a Jetson needs code of its own", remedy: "Use NVIDIA's build for your JetPack release."}
      - &covered {id: false-alarm, seen: [torch-covers-gpu], harmless: true, text: "it is a false alarm: code for X.Y also runs on X.Z where Z is higher", remedy: Change nothing.}
  - id: capability-out-of-range
    phrases:
      - Minimum and Maximum cuda capability supported by this version of PyTorch
      - PyTorch no longer supports this GPU because it is too old
      - does not include kernels for this GPU
    meaning: torch takes this GPU to be outside its range
    source: "Kaggle/docker-python#1546; pytorch/pytorch#164596, #172629"
    causes:
      - {<<: *too-old, clues: [because it is too old]}
      - *too-new
      - *covered
  - id: torch-without-cuda
    phrases: [Torch not compiled with CUDA enabled]
    meaning: this torch is a CPU build, whatever its version says
    source: "opendatalab/MinerU#240; pytorch/pytorch#69202, #90845"
    causes:
      - {id: conda-cpu-build, seen: [conda-cpu-build], text: "conda found no CUDA build for the request, and took the CPU one without a word", remedy: &gpu-build "Install a GPU build: `envbuilder lock` picks one. A CUDA toolkit changes nothing."}
      - {id: windows-default, seen: [windows-cpu-build], clues: ['\Lib\site-packages\torch\cuda'], fallback: true, text: "on Windows the default index has only CPU builds", remedy: *gpu-build}
      - {id: cpu-index, seen: [cpu-build], fallback: true, text: "it came from the CPU index, or pip fell back from an index that does not exist, such as cu114", remedy: *gpu-build}
  - id: no-bf16
    phrases: ["Your setup doesn't support bf16", requires .target sm_80 or higher]
    meaning: bf16 was asked for, and cannot be had
    source: "unslothai/unsloth#434; gensyn-ai/rl-swarm#285"
    causes:
      - {id: below-ampere, seen: [below-ampere], clues: [requires .target sm_80], text: "the GPU is below compute capability 8.0, whatever is_bf16_supported() says", remedy: "Use fp16=True and a float16 compute dtype: `envbuilder advise` prints the settings."}
      - &unseen {id: no-gpu-visible, seen: [cpu-build, driver-too-old, gpus-hidden, driver-not-loaded, driver-library-mismatch, driver-library-missing, "log:torch-without-cuda", "log:old-driver", "log:no-driver-reached", "log:no-gpu-visible"], text: "torch sees no GPU, and this is only a consequence", remedy: "Fix that first: run `envbuilder doctor` where the job runs."}

  # The driver
  - id: old-driver
    phrases: [The NVIDIA driver on your system is too old]
    meaning: the driver cannot start this torch build; the number is its CUDA level, so 11040 is 11.4
    source: "pytorch/pytorch#112553; PyLops/pylops#742; MIC-DKFZ/nnUNet#2506"
    causes:
      - &old-driver {id: driver-too-old, seen: [driver-too-old], text: "the build is for a newer CUDA major than the driver has, as the default one is from torch 2.1 (driver 525) and 2.11 (580)", remedy: "Install a build for the driver's CUDA major, which `envbuilder lock` picks, and pin it."}
  - id: insufficient-driver
    phrases: [CUDA driver version is insufficient for CUDA runtime version]
    meaning: a library finds no driver that can start its CUDA runtime
    source: "NVIDIA/nvidia-docker#400"
    causes:
      - *old-driver
      - &no-access {id: no-gpu-access, seen: [driver-library-missing], text: "the container was started without GPU access", remedy: "Start it with --gpus all, or Apptainer's --nv."}
  - id: driver-version-mismatch
    phrases: [Driver/library version mismatch, forward compatibility was attempted on non supported HW]
    meaning: the driver's libraries and its kernel module disagree; no Python package is at fault
    source: "tinygrad/open-gpu-kernel-modules#47; pytorch/pytorch#40671; NVIDIA/nvidia-docker#1515"
    causes:
      - {id: needs-reboot, seen: [driver-library-mismatch], clues: [Driver/library version mismatch], text: "the driver was upgraded while its old module stayed loaded", remedy: "Reboot. If it stays, the two come from different releases: reinstall the driver."}
      - {id: compat-libraries, seen: [compat-on-path], text: "CUDA's compatibility libraries are in use, and work only on data-centre GPUs", remedy: "Take the `compat` folder off LD_LIBRARY_PATH, or use an image without it."}
  - id: no-driver-reached
    phrases: ["couldn't communicate with the NVIDIA driver", Found no NVIDIA driver on your system]
    meaning: no driver is reachable
    source: "microsoft/WSL#9134"
    causes:
      - {id: wsl, seen: [wsl], text: "WSL does not reach the Windows driver", remedy: "Update the driver in Windows, and run `wsl --shutdown` there. Never install a driver inside WSL."}
      - {id: no-gpu-here, seen: [no-driver, no-gpu], fallback: true, text: "the machine has no GPU, as a login node has none", remedy: "Run it on a machine, or in a job, that has one."}
      - {<<: *no-access, fallback: true}
      - {id: module-not-loaded, seen: [driver-not-loaded], fallback: true, text: "the module was not rebuilt after a kernel update, or Secure Boot refuses it", remedy: "Look at `dkms status` and `mokutil --sb-state`."}
  - id: gpu-lost
    phrases: [Unable to determine the device handle for GPU]
    meaning: the driver has lost a GPU
    source: "NVIDIA/open-gpu-kernel-modules#387; microsoft/WSL#13027"
    causes:
      - {id: off-the-bus, seen: [gpu-unreachable, gpu-faulty], fallback: true, text: "the card fell off the bus, through its seating or heat", remedy: "Look for Xid errors in `dmesg`, and reboot. No package fixes this."}
      - {id: wsl-tcc, seen: [wsl], text: "WSL met a card in TCC mode", remedy: Switch the card to WDDM mode in Windows.}
  - id: no-gpu-visible
    phrases: [No CUDA GPUs are available]
    meaning: the driver shows this process no GPU
    source: "c10/cuda/CUDAFunctions.cpp, as compiled into the torch 2.4.1 wheel"
    causes:
      - {id: gpus-hidden, seen: [gpus-hidden], text: "CUDA_VISIBLE_DEVICES hides them", remedy: "Unset it, or give it a GPU's number."}
      - {id: none-granted, seen: [no-gpu], text: "the job was given none", remedy: "Ask the scheduler for one: --gres=gpu:1."}

  # Training
  - id: device-out-of-range
    phrases: ["device >= 0 && device < num_gpus", DeferredCudaCallError, invalid device ordinal]
    meaning: torch was asked for a GPU that the process does not have
    source: "pytorch/pytorch#107300, #126344, #131650; huggingface/diffusers#5443"
    causes:
      - {id: changed-after-import, text: "CUDA_VISIBLE_DEVICES was changed after torch had counted the GPUs", remedy: "Set it in the shell, or before the first import of torch or of anything that imports it."}
      - {id: stale-kernel, clues: [Cell In, ipykernel, ipython-input], text: "the notebook's kernel counted the GPUs before CUDA_VISIBLE_DEVICES changed", remedy: "Restart the kernel, and set the variable in its first cell."}
      - {id: fixed-device-map, clues: [device_map, invalid device ordinal], text: "a fixed device_map or cuda:N names a GPU that is not visible: the visible ones are numbered from 0", remedy: 'Use device_map={"": int(os.environ.get("LOCAL_RANK", 0))}, and no more processes than GPUs.'}
      - {id: mig, seen: [mig], text: "the GPU is split into MIG slices, of which a process gets one", remedy: "Set CUDA_VISIBLE_DEVICES to one slice's UUID, from `nvidia-smi -L`."}
  - id: cublas-not-initialized
    phrases: [CUBLAS_STATUS_NOT_INITIALIZED, CUBLAS_STATUS_ALLOC_FAILED]
    meaning: cuBLAS could not start, because of something before it
    source: "EleutherAI/lm-evaluation-harness#1689; OptimalScale/LMFlow#114; huggingface/transformers#12935"
    causes:
      - &token {id: token-out-of-range, seen: ["log:index-out-of-range"], text: "a token id is outside the embedding table, as an added pad token is once batches are padded", remedy: "Pad with a token that the model has, or call model.resize_token_embeddings(len(tokenizer)). On the CPU it shows as an IndexError."}
      - &memory {id: memory, seen: ["log:out-of-memory"], text: "the GPU's memory is full", remedy: "Lower the batch size or the sequence length (`envbuilder advise` says what fits), and look for other processes in nvidia-smi."}
  - id: index-out-of-range
    phrases: ["srcIndex < srcSelectDimSize", index out of range in self]
    meaning: an index is outside its table
    source: "OptimalScale/LMFlow#114; huggingface/transformers#12935"
    causes:
      - {<<: *token, seen: []}
      - {id: too-long, text: "a sequence is longer than the model's table of positions", remedy: "Truncate to the model's max_position_embeddings."}
  - id: device-side-assert
    phrases: [device-side assert triggered]
    meaning: a kernel's own check failed, some time before the line that the traceback shows
    source: "OptimalScale/LMFlow#114; c10/cuda/CUDAException.cpp, as compiled into the torch 2.4.1 wheel"
    causes:
      - *token
      - {id: other-assertion, text: "another check failed, such as that on the range of the labels", remedy: "Read the `Assertion` lines above it, or run one batch on the CPU, where the error is plain."}
  - id: out-of-memory
    phrases: [CUDA out of memory, "CUDA error: out of memory", HIP out of memory, torch.cuda.OutOfMemoryError, torch.OutOfMemoryError]
    meaning: the GPU has too little free memory; no package is at fault
    source: "c10/cuda/CUDACachingAllocator.cpp, as compiled into the torch 2.4.1 wheel"
    causes:
      - {<<: *memory, seen: []}

  # bitsandbytes and Triton
  - id: bnb-binary-not-found
    phrases:
      - Could not find the bitsandbytes CUDA binary
      - Required library version not found
      - Configured CUDA binary not found
      - compiled without GPU support
    meaning: bitsandbytes has no GPU library to load
    source: "bitsandbytes-foundation/bitsandbytes#1510, #551, #1180; huggingface/peft#1050"
    causes:
      - &no-binary {id: bnb-no-binary, seen: [bnb-no-binary, bnb-platform], text: "this release has no library for torch's CUDA version", remedy: "Keep torch, and install a bitsandbytes that has one."}
      - &system-cuda {id: bnb-system-cuda, seen: [bnb-system-cuda], text: "this early release chooses by the system's toolkit, not by torch's", remedy: Install bitsandbytes 0.41 or later.}
      - &override {id: stale-override, seen: [stale-bnb-cuda-version], clues: [BNB_CUDA_VERSION environment variable detected, environment variable detected; loading], text: "BNB_CUDA_VERSION names a library that is not there", remedy: Unset BNB_CUDA_VERSION.}
      - *unseen
  - id: bnb-setup-failed
    phrases: [CUDA Setup failed despite GPU being available]
    meaning: bitsandbytes could not load its GPU library; the cause is in the lines above this one
    source: "bitsandbytes-foundation/bitsandbytes#1152, #1614"
    causes:
      - {<<: *no-binary, seen: [bnb-no-binary, bnb-platform, "log:bnb-binary-not-found"]}
      - &bnb-glibc {id: glibc, seen: ["glibc-too-old:bitsandbytes", "log:glibc-too-old"], text: "its library needs a newer glibc than the system has", remedy: "Install bitsandbytes 0.46 or later, or use an image: `envbuilder docker build`."}
      - &unloadable {id: missing-library, seen: [bnb-unloadable], clues: [cannot open shared object file], text: "the loader cannot find a library that it links, such as libcusparse", remedy: "Install that library's nvidia-* wheel, and put its folder on LD_LIBRARY_PATH."}
      - *system-cuda
      - *override
  - id: bnb-on-cpu
    phrases:
      - "name 'str2optimizer8bit_blockwise' is not defined"
      - "name 'str2optimizer32bit' is not defined"
      - "name 'str2optimizer8bit' is not defined"
      - "object has no attribute 'cint8_vector_quant'"
      - "object has no attribute 'cquantize_blockwise"
      - "libbitsandbytes_cpu.so: undefined symbol"
    meaning: bitsandbytes only warned at import, and now finds that it has no GPU library
    source: "bitsandbytes-foundation/bitsandbytes#1517, #1610, #1315"
    causes: [*no-binary, *bnb-glibc, *unloadable, *system-cuda, *override, *unseen]
  - id: glibc-too-old
    phrases: ["version `GLIBC_2"]
    meaning: a library needs a newer glibc than the system has
    source: "bitsandbytes-foundation/bitsandbytes#1610; pytorch/pytorch#150724"
    causes:
      - {<<: *bnb-glibc, id: bitsandbytes, seen: ["glibc-too-old:bitsandbytes"], clues: [libbitsandbytes], text: "bitsandbytes 0.45 needs glibc 2.34 for CUDA 12.6 and 12.8, although its wheel claims 2.24"}
      - {id: conda-cuda, seen: ["glibc-too-old:torch"], clues: [libcurand, libcublas, libcufft], text: "torch's CUDA libraries need it, as conda's need 2.27, which CentOS 7 lacks", remedy: "Use wheels that fit this glibc, which `envbuilder lock` picks, or an image. Never replace the system's glibc."}
  - id: triton-ops-missing
    phrases: ["No module named 'triton.ops'"]
    meaning: something imports a part of Triton that 3.2 removed
    source: "bitsandbytes-foundation/bitsandbytes#1493, #328"
    causes:
      - {id: old-bitsandbytes, seen: [bnb-triton-ops], text: "bitsandbytes is older than 0.45.1, and torch is 2.6 or later", remedy: "Upgrade bitsandbytes. Do not downgrade Triton, which breaks torch's own pin."}
  - id: triton-image-invalid
    phrases: ["Triton Error [CUDA]: device kernel image is invalid"]
    meaning: the driver rejects what Triton assembled, although plain torch works
    source: "pytorch/pytorch#119054; triton-lang/triton#1323"
    causes:
      - {id: triton-driver, seen: [triton-driver], text: "Triton has a ptxas of its own, for a newer CUDA than the driver's", remedy: "Upgrade the driver, or point TRITON_PTXAS_PATH at a ptxas of the driver's CUDA major."}
      - {id: shared-cache, seen: [triton-fits-driver], text: "its cache is shared between kinds of GPU", remedy: "Give each kind its own TRITON_CACHE_DIR."}
  - id: triton-cannot-compile
    phrases: ["LLVM ERROR: Cannot select: intrinsic"]
    meaning: Triton cannot compile a kernel for this GPU, although plain torch works
    source: "unslothai/unsloth#512, #309"
    causes:
      - {id: below-volta, seen: [below-volta], text: "Triton kernels, such as unsloth's, need Volta or newer", remedy: "Train with plain peft, and without torch.compile."}
  - id: compiler-not-found
    phrases: [Failed to find C compiler, "Python.h: No such file or directory"]
    meaning: Triton cannot compile its launcher
    source: "kubeflow/trainer#2884; triton/runtime/build.py in the triton 3.0.0 wheel"
    causes:
      - {id: no-c-compiler, seen: [no-c-compiler, no-python-headers], text: "gcc or Python's headers are missing", remedy: "Install them: `apt-get install gcc python3-dev`, or `module load gcc`."}

  # Binaries that do not match
  - id: numpy-mismatch
    phrases: [A module that was compiled using NumPy 1.x cannot be run in, Numpy is not available]
    meaning: a compiled package cannot use this NumPy
    source: "pytorch/pytorch#132179, #131668; NVIDIA/Model-Optimizer#87; 1adrianb/face-alignment#311"
    causes:
      - {id: numpy2-old-torch, seen: [numpy2-old-torch], text: "torch before 2.3 (on Windows, before 2.4.1) was built for NumPy 1", remedy: Install `numpy<2`.}
      - {id: other-package, seen: [torch-takes-numpy], fallback: true, text: "another compiled package was built for NumPy 1; the traceback names it", remedy: "Upgrade that package, or install `numpy<2`."}
      - {id: numpy-too-old, clues: [compiled against API version, "No module named 'numpy'"], text: "NumPy is missing, or older than torch was built for", remedy: Install a newer NumPy.}
  - id: torchvision-operators
    phrases:
      - operator torchvision::nms does not exist
      - "Could not run 'torchvision::nms'"
      - PyTorch and torchvision were compiled with different CUDA
      - "Couldn't load custom C++ ops"
    meaning: torchvision was built for another torch
    source: "vladmandic/sdnext#3531; Comfy-Org/ComfyUI#10517; pytorch/vision#9174"
    causes:
      - {id: other-release, seen: [torchvision-other-release], text: "torch was changed alone, as installing xformers often does", remedy: Install the torchvision that was released with this torch.}
      - {id: other-build, seen: [torchvision-other-build], clues: [compiled with different CUDA], text: "the versions pair up, but come from different indexes", remedy: Install torchvision from the index that torch came from.}
      - {id: two-torches, seen: [two-torches, conda-pip-mix], text: "two copies of torch are installed", remedy: "Remove both, and install one."}
  - id: shadowed-library
    phrases: ["undefined symbol: __nvJitLink", cuDNN version incompatibility]
    meaning: an older CUDA library was loaded in place of torch's own; the pins are fine
    source: "infiniflow/ragflow#4466; pytorch/pytorch#111469"
    causes:
      - {id: library-shadowing, seen: [library-shadowing], text: "a system toolkit on LD_LIBRARY_PATH shadows the wheel's library", remedy: "Take it off LD_LIBRARY_PATH, or unload its module. Do not reinstall torch."}
  - id: mkl-symbol
    phrases: ["undefined symbol: iJIT_NotifyEvent"]
    meaning: torch needs a symbol that MKL dropped
    source: "pytorch/pytorch#123097; conda/conda#13812"
    causes:
      - {id: mkl, seen: [mkl], text: "conda's torch has MKL 2024.1 or later beside it", remedy: "Install `mkl<2024.1` with conda, or use torch's wheel."}

  # Hugging Face combinations that installers accept
  - id: torch-disabled
    phrases: [Disabling PyTorch because PyTorch, transformers has disabled PyTorch, requires the PyTorch library but it was not found]
    meaning: transformers goes on as if torch were not installed
    source: utils/import_utils.py in the transformers 5.1.0 wheel
    causes:
      - {id: torch-too-old, seen: ["hf-mismatch:torch"], clues: [Disabling PyTorch], text: "this transformers is too new for this torch", remedy: Install an older transformers.}
      - {id: no-torch, seen: [no-torch], text: "torch is not installed", remedy: "`envbuilder lock` picks one for this GPU."}
  - id: transformers-cache-missing
    phrases: ["cannot import name 'EncoderDecoderCache'", "cannot import name 'HybridCache'"]
    meaning: a package imports a class that this transformers does not have
    source: "huggingface/peft#2292; opendatahub-io/distributed-workloads#931; huggingface/trl#4820"
    causes:
      - {id: transformers-too-old, seen: ["hf-mismatch:peft"], only-with: EncoderDecoderCache, text: "peft 0.14 and later need transformers 4.43", remedy: "Upgrade transformers, or install `peft<0.14`."}
      - {id: peft-too-old, seen: ["hf-mismatch:peft"], clues: [peft/peft_model.py], only-with: HybridCache, text: "peft 0.16 and 0.17 cannot use transformers 5", remedy: "Install `peft>=0.18`."}
      - {id: liger-too-old, seen: ["hf-mismatch:liger-kernel"], clues: [liger_kernel], only-with: HybridCache, text: "liger-kernel before 0.6.5 cannot use transformers 5", remedy: "Install `liger-kernel>=0.6.5`."}
  - id: accelerate-too-old
    phrases: ["cannot import name 'clear_device_cache'"]
    meaning: a package imports a function that this accelerate does not have
    source: "OpenBMB/MiniCPM-V#926"
    causes:
      - {id: peft-too-new, seen: ["hf-mismatch:accelerate"], text: "peft 0.15 and later need accelerate 0.32", remedy: "Install `accelerate>=0.34`, or `peft<0.15`."}
  - id: dispatch-batches
    phrases: ["unexpected keyword argument 'dispatch_batches'"]
    meaning: the Trainer passes an argument that accelerate 1.0 removed
    source: "huggingface/transformers#34699; LLaVA-VL/LLaVA-NeXT#388"
    causes:
      - {id: accelerate-too-new, seen: ["hf-mismatch:accelerate"], text: "transformers before 4.40 has accelerate 1.0 or later beside it", remedy: "Install `accelerate<1`."}
      - {id: copied-trainer, seen: [trainer-in-step], text: "the project has its own copy of the old Trainer's code", remedy: "Take the argument out there, or install `accelerate<1`."}
  - id: optimizer-train
    phrases: ["'AdamW' object has no attribute 'train'"]
    meaning: the Trainer and accelerate are out of step
    source: "unslothai/unsloth#1069"
    causes:
      - {id: accelerate-too-old, seen: ["hf-mismatch:accelerate"], text: "transformers 4.45 or later has accelerate 0.31 to 0.33 beside it", remedy: "Install `accelerate>=0.34`."}
  - id: cached-download
    phrases: ["cannot import name 'cached_download'"]
    meaning: a package imports a function that huggingface_hub 0.26 removed
    source: "mit-han-lab/distrifuser#24"
    causes:
      - {id: diffusers-too-old, seen: ["hf-mismatch:diffusers"], text: "diffusers is older than 0.29, or the traceback names another such package", remedy: "Upgrade it, or install `huggingface_hub<0.26`."}
  - id: quantized-model-moved
    phrases: ["`.to` is not supported for `4-bit`", "`.to` is not supported for `8-bit`", "Calling `to()` is not supported for `4-bit`", "Calling `cuda()` is not supported for `4-bit`"]
    meaning: something moved a quantized model
    source: "zai-org/GLM-4-Voice#152; huggingface/transformers#23336; triton-lang/triton#6783"
    causes:
      - {id: old-bitsandbytes, seen: [bnb-mismatch], clues: [with the installed version of bitsandbytes], text: "bitsandbytes is older than 0.43.2", remedy: Upgrade bitsandbytes.}
      - {id: dispatch-model, clues: [dispatch_model], fallback: true, text: "accelerate moves it while loading, which this older transformers forbids", remedy: "Upgrade transformers, or install an accelerate of the same age."}
      - {id: own-code, text: "the script calls .to() or .cuda() on it", remedy: "Take that call out, and give device_map to from_pretrained."}

  # Installing and compiling
  - id: other-toolkit
    phrases: [does not match the version torch was compiled with]
    meaning: DeepSpeed compiles its operators with a CUDA toolkit of another version than torch's
    source: "JIA-Lab-research/MGM#91"
    causes:
      - {id: toolkit-mismatch, seen: [toolkit-mismatch], text: "the nvcc on PATH or in CUDA_HOME is not for torch's CUDA", remedy: "Point CUDA_HOME at a toolkit of torch's version, or use a build of torch for this toolkit."}
  - id: hash-mismatch
    phrases: [PACKAGES DO NOT MATCH THE HASHES, Hash mismatch for]
    meaning: a file that was downloaded is not the one whose hash the requirements have
    source: the output of pip 26.3.1 and uv 0.14.0
    causes:
      - {id: cut-short, text: "the download was cut short, or the cache is damaged", remedy: "Install again with --no-cache-dir."}
      - {id: other-file, text: "the index has another file under that name, as mirrors and torch's index may", remedy: "Install from the index that the hashes were made with, or lock again with this one."}
  - id: unsupported-wheel
    phrases: [is not a supported wheel on this platform, dependency is incompatible with the current platform]
    meaning: the wheel is for another Python or platform
    source: the output of pip 26.3.1 and uv 0.14.0
    causes:
      - {id: other-tags, text: "the tags in its name, such as cp310 and linux_x86_64, are not this interpreter's", remedy: "Take the file whose tags `pip debug --verbose` lists."}
  - id: externally-managed
    phrases: ["error: externally-managed-environment", "is externally managed, and indicates"]
    meaning: the installer refuses to change the system's Python
    source: PEP 668
    causes:
      - {id: no-venv, text: "no virtual environment is active", remedy: "Activate one, or make one with `envbuilder lock` and `envbuilder install`."}
  - id: disk-full
    phrases: [No space left on device, Disk quota exceeded]
    meaning: a disk or a quota is full
    source: "errno(3): ENOSPC and EDQUOT"
    causes:
      - {id: shared-memory, clues: [shared memory, unable to write to file], text: "/dev/shm is too small for the data loader's workers", remedy: "Give the container more with --shm-size, or use fewer workers."}
      - {id: installer, clues: [Could not install packages, Failed to extract archive], text: "the installer's temporary folder or cache is on a small disk", remedy: "Point TMPDIR and PIP_CACHE_DIR or UV_CACHE_DIR at a larger one."}
      - {id: output, text: "checkpoints or downloads filled it", remedy: "Move the output folder and HF_HOME to a larger disk."}
