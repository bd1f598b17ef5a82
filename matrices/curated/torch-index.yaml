# Builds on the official torch index, from its release scripts: none of these wheels was read.
# `matrix derive --torch-index-url URL` reads them, and its rows then replace these.
# A row covers each release in `torch` that the default index has too. Builds that are only reported are left out.
matrix-version: 1
rows:
  # Linux x86_64
  - {id: cu110-1.7, variant: cu110, torch: "==1.7.*", glibc: "2.17", archs: "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80", source: &early "https://pytorch.org/get-started/previous-versions; pytorch/builder manywheel/build.sh on the branches for 1.8 to 1.11"}
  - {id: cu111-1.8, variant: cu111, torch: ">=1.8,<1.11", glibc: "2.17", archs: "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86", source: *early}
  - {id: cu113-1.10, variant: cu113, torch: ">=1.10.1,<1.12", glibc: "2.17", archs: "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86", source: *early}
  - {id: cu102-1.12, variant: cu102, torch: "==1.12.*", glibc: "2.17", archs: "sm_37 sm_50 sm_60 sm_70", source: "pytorch/builder manywheel/build_cuda.sh on the release branches"}
  - {id: cu113-1.12, variant: cu113, torch: "==1.12.*", glibc: "2.17", archs: "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86", source: "pytorch/builder manywheel/build_cuda.sh on the release branches"}
  - {id: cu116-1.12, variant: cu116, torch: ">=1.12,<1.14", glibc: "2.17", archs: "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86", source: "pytorch/builder manywheel/build_cuda.sh on the release branches"}
  - {id: cu117-1.13, variant: cu117, torch: ">=1.13,<2.1", glibc: "2.17", archs: "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86", source: "pytorch/builder manywheel/build_cuda.sh on the release branches"}
  - {id: cu118-2.0, variant: cu118, torch: ">=2.0,<2.6", glibc: "2.17", archs: "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90", source: "pytorch/builder manywheel/build_cuda.sh on the release branches"}
  - {id: cu118-2.6, variant: cu118, torch: "==2.6.*", glibc: "2.17", archs: "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90", caveat: "its list of compiled code is inferred from neighbouring releases", source: "pytorch/builder manywheel/build_cuda.sh on the release branches"}
  - {id: cu118-2.7, variant: cu118, torch: "==2.7.*", glibc: "2.28", archs: "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90", caveat: "its list of compiled code is inferred from neighbouring releases", source: "pytorch/builder manywheel/build_cuda.sh on the release branches"}
  - {id: cu121-2.1, variant: cu121, torch: ">=2.1,<2.6", glibc: "2.17", archs: "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90", source: "pytorch/builder manywheel/build_cuda.sh on the release branches"}
  - {id: cu124-2.4, variant: cu124, torch: ">=2.4,<2.7", glibc: "2.17", archs: "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90", source: "pytorch/builder manywheel/build_cuda.sh on the release branches"}
  - {id: cu126-2.6, variant: cu126, torch: ">=2.6,<2.15", glibc: "2.28", archs: "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90", source: "pytorch/pytorch RELEASE.md; replicate/cog pkg/doctor/gpu_compatibility.go at 6110c912"}
  - {id: cu128-2.7, variant: cu128, torch: "==2.7.*", glibc: "2.28", archs: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120", source: "replicate/cog pkg/doctor/gpu_compatibility.go at 6110c912"}
  - {id: cu128-2.8, variant: cu128, torch: ">=2.8,<2.11", glibc: "2.28", archs: "sm_70 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", source: "the default index's wheels of the same build"}
  - {id: cu128-2.11, variant: cu128, torch: "==2.11.*", glibc: "2.28", archs: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", source: "pytorch/pytorch#182250"}
  - {id: cu129-2.8, variant: cu129, torch: "==2.8.*", glibc: "2.28", archs: "sm_70 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120", source: "pytorch/pytorch .ci/manywheel/build_cuda.sh at 00c7a380"}
  - {id: cu129-2.11, variant: cu129, torch: "==2.11.*", glibc: "2.28", archs: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", caveat: "its list of compiled code is inferred from neighbouring releases", source: "replicate/cog pkg/config/torch_compatibility.json at 73ee77bc"}
  - {id: cu129-2.13, variant: cu129, torch: "==2.13.*", glibc: "2.28", archs: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", caveat: "its list of compiled code is inferred from neighbouring releases", source: "googlecolab/colabtools#6053"}
  - {id: cu130-2.9, variant: cu130, torch: ">=2.9,<2.11", glibc: "2.28", archs: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120", source: "pytorch/pytorch RELEASE.md"}
  - {id: cu130-2.11, variant: cu130, torch: ">=2.11,<2.15", glibc: "2.28", archs: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", source: "pytorch/pytorch RELEASE.md"}
  - {id: cu132-2.12, variant: cu132, torch: ">=2.12,<2.15", glibc: "2.28", archs: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", source: "pytorch/pytorch RELEASE.md"}
  - {id: cpu-1.12, variant: cpu, torch: ">=1.12,<2.7", glibc: "2.17", source: "pytorch/test-infra tools/scripts/generate_binary_build_matrix.py on the release branches"}
  - {id: cpu-2.7, variant: cpu, torch: ">=2.7,<2.15", glibc: "2.28", source: "pytorch/test-infra tools/scripts/generate_binary_build_matrix.py on the release branches"}
  # Linux aarch64
  - {id: cu124-2.4-aarch64, variant: cu124, torch: ">=2.4,<2.6", glibc: "2.28", machine: aarch64, archs: "sm_90", source: "pytorch/builder manywheel/build_cuda.sh on the release branches"}
  - {id: cu126-2.6-aarch64, variant: cu126, torch: "==2.6.*", glibc: "2.28", machine: aarch64, archs: "sm_90", caveat: "its list of compiled code is inferred from neighbouring releases", source: "pytorch/test-infra tools/scripts/generate_binary_build_matrix.py on the release branches"}
  - {id: cu128-2.7-aarch64, variant: cu128, torch: "==2.7.*", glibc: "2.28", machine: aarch64, archs: "sm_90 sm_100 sm_120", caveat: "its list of compiled code is inferred from neighbouring releases", source: "pytorch/test-infra tools/scripts/generate_binary_build_matrix.py on the release branches"}
  - {id: cu129-2.8-aarch64, variant: cu129, torch: "==2.8.*", glibc: "2.28", machine: aarch64, archs: "sm_80 sm_90 sm_100 sm_120", caveat: "its list of compiled code is inferred from neighbouring releases", source: "pytorch/test-infra tools/scripts/generate_binary_build_matrix.py on the release branches"}
  - {id: cu126-2.9-aarch64, variant: cu126, torch: ">=2.9,<2.15", glibc: "2.28", machine: aarch64, archs: "sm_80 sm_90", source: "pytorch/pytorch RELEASE.md"}
  - {id: cu128-2.9-aarch64, variant: cu128, torch: ">=2.9,<2.12", glibc: "2.28", machine: aarch64, archs: "sm_80 sm_90 sm_100 sm_120", source: "pytorch/pytorch RELEASE.md"}
  - {id: cu130-2.9-aarch64, variant: cu130, torch: ">=2.9,<2.15", glibc: "2.28", machine: aarch64, archs: "sm_80 sm_90 sm_100 sm_110 sm_120", source: "pytorch/pytorch RELEASE.md"}
  - {id: cu132-2.12-aarch64, variant: cu132, torch: ">=2.12,<2.15", glibc: "2.28", machine: aarch64, archs: "sm_80 sm_90 sm_100 sm_110 sm_120", source: "pytorch/pytorch RELEASE.md"}
  # Windows
  - {id: cu113-1.12-windows, variant: cu113, torch: "==1.12.*", os: windows, archs: "sm_37 compute_37 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86", source: "pytorch/builder windows/cuda*.bat on the release branches"}
  - {id: cu116-1.12-windows, variant: cu116, torch: ">=1.12,<1.14", os: windows, archs: "sm_37 compute_37 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86", source: "pytorch/builder windows/cuda*.bat on the release branches"}
  - {id: cu117-1.13-windows, variant: cu117, torch: ">=1.13,<2.1", os: windows, archs: "sm_37 compute_37 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86", source: "pytorch/builder windows/cuda*.bat on the release branches"}
  - {id: cu118-2.0-windows, variant: cu118, torch: ">=2.0,<2.6", os: windows, archs: "sm_37 compute_37 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_90", source: "pytorch/builder windows/cuda*.bat on the release branches"}
  - {id: cu118-2.6-windows, variant: cu118, torch: ">=2.6,<2.8", os: windows, archs: "sm_37 compute_37 sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_90", caveat: "its list of compiled code is inferred from neighbouring releases", source: "pytorch/builder windows/cuda*.bat on the release branches"}
  - {id: cu121-2.1-windows, variant: cu121, torch: ">=2.1,<2.6", os: windows, archs: "sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_90", source: "pytorch/builder windows/cuda*.bat on the release branches"}
  - {id: cu124-2.4-windows, variant: cu124, torch: ">=2.4,<2.7", os: windows, archs: "sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_90", source: "pytorch/builder windows/cuda*.bat on the release branches"}
  - {id: cu126-2.6-windows, variant: cu126, torch: ">=2.6,<2.15", os: windows, archs: "sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_90", source: "pytorch/pytorch .ci/pytorch/windows/cuda126.bat and cuda128.bat"}
  - {id: cu128-2.7-windows, variant: cu128, torch: "==2.7.*", os: windows, archs: "sm_50 sm_60 sm_61 sm_70 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", caveat: "its list of compiled code comes from users' reports", source: "pytorch/pytorch .ci/pytorch/windows/cuda126.bat and cuda128.bat"}
  - {id: cu128-2.8-windows, variant: cu128, torch: "==2.8.*", os: windows, archs: "sm_61 sm_70 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", caveat: "its list of compiled code comes from users' reports", source: "pytorch/pytorch#164470"}
  - {id: cu128-2.9-windows, variant: cu128, torch: ">=2.9,<2.11", os: windows, archs: "sm_70 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", source: "pytorch/pytorch#164470"}
  - {id: cu128-2.11-windows, variant: cu128, torch: "==2.11.*", os: windows, archs: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", source: "pytorch/pytorch RELEASE.md"}
  - {id: cu129-2.8-windows, variant: cu129, torch: "==2.8.*", os: windows, archs: "sm_70 sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", caveat: "its list of compiled code is inferred from neighbouring releases", source: "pytorch/test-infra tools/scripts/generate_binary_build_matrix.py on the release branches"}
  - {id: cu130-2.9-windows, variant: cu130, torch: ">=2.9,<2.15", os: windows, archs: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", source: "pytorch/pytorch RELEASE.md"}
  - {id: cu132-2.12-windows, variant: cu132, torch: ">=2.12,<2.15", os: windows, archs: "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120", source: "pytorch/pytorch RELEASE.md"}
  # ROCm
  - {id: rocm5.1.1-1.12, variant: rocm5.1.1, torch: ">=1.12,<1.14", glibc: "2.17", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030", source: "pytorch/builder manywheel/build_docker.sh"}
  - {id: rocm5.3-2.0, variant: rocm5.3, torch: "==2.0.*", glibc: "2.17", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030", source: "pytorch/builder manywheel/build_docker.sh"}
  - {id: rocm5.5-2.1, variant: rocm5.5, torch: "==2.1.*", glibc: "2.17", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx1100", source: "pytorch/builder manywheel/build_docker.sh"}
  - {id: rocm5.2-1.13, variant: rocm5.2, torch: "==1.13.*", glibc: "2.17", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030", source: "pytorch/builder manywheel/build_docker.sh"}
  - {id: rocm5.4.2-2.0, variant: rocm5.4.2, torch: "==2.0.*", glibc: "2.17", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030", source: "pytorch/builder manywheel/build_docker.sh"}
  - {id: rocm5.6-2.1, variant: rocm5.6, torch: ">=2.1,<2.3", glibc: "2.17", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx1100", source: "pytorch/builder manywheel/build_docker.sh"}
  - {id: rocm5.7-2.2, variant: rocm5.7, torch: ">=2.2,<2.4", glibc: "2.17", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx1100", source: "pytorch/builder manywheel/build_docker.sh"}
  - {id: rocm6.0-2.3, variant: rocm6.0, torch: ">=2.3,<2.5", glibc: "2.17", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx942 gfx1100", source: "astral-sh/uv crates/uv-torch/src/backend.rs at 26a9dd4b"}
  - {id: rocm6.1-2.4, variant: rocm6.1, torch: ">=2.4,<2.6", glibc: "2.17", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx942 gfx1100 gfx1101", source: "astral-sh/uv crates/uv-torch/src/backend.rs at 26a9dd4b"}
  - {id: rocm6.1-2.6, variant: rocm6.1, torch: "==2.6.*", glibc: "2.28", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx942 gfx1100 gfx1101", source: "astral-sh/uv crates/uv-torch/src/backend.rs at 26a9dd4b"}
  - {id: rocm6.2-2.5, variant: rocm6.2, torch: "==2.5.*", glibc: "2.17", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx942 gfx1100", source: "astral-sh/uv crates/uv-torch/src/backend.rs at 26a9dd4b"}
  - {id: rocm6.2.4-2.6, variant: rocm6.2.4, torch: ">=2.6,<2.8", glibc: "2.28", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx942 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201", source: "astral-sh/uv crates/uv-torch/src/backend.rs at 26a9dd4b"}
  - {id: rocm6.3-2.7, variant: rocm6.3, torch: ">=2.7,<2.10", glibc: "2.28", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx942 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201", source: "astral-sh/uv crates/uv-torch/src/backend.rs at 26a9dd4b"}
  - {id: rocm6.4-2.8, variant: rocm6.4, torch: ">=2.8,<2.10", glibc: "2.28", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx942 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201", source: "astral-sh/uv crates/uv-torch/src/backend.rs at 26a9dd4b"}
  - {id: rocm7.0-2.10, variant: rocm7.0, torch: "==2.10.*", glibc: "2.28", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx942 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201 gfx950", source: "astral-sh/uv crates/uv-torch/src/backend.rs at 26a9dd4b"}
  - {id: rocm7.1-2.10, variant: rocm7.1, torch: ">=2.10,<2.14", glibc: "2.28", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx942 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201 gfx950", source: "astral-sh/uv crates/uv-torch/src/backend.rs at 26a9dd4b"}
  - {id: rocm7.2-2.11, variant: rocm7.2, torch: ">=2.11,<2.15", glibc: "2.28", archs: "gfx900 gfx906 gfx908 gfx90a gfx1030 gfx942 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201 gfx950 gfx1150 gfx1151", source: "astral-sh/uv crates/uv-torch/src/backend.rs at 26a9dd4b"}
