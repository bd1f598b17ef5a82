# Triton assembles with a ptxas of its own, whatever torch's CUDA version. The last row that applies holds.
#   lacks: the GPUs that it does not know
matrix-version: 1
rows:
  - {id: cuda-12, triton: ">=2.0", ptxas: "12.0", source: "ptxas in the triton 2.0.0 to 3.9.0 wheels; triton-lang/triton#3001"}
  - {id: before-blackwell, triton: ">=2.0,<3.3", from-capability: "10.0", ptxas: "12.0", lacks: ["10.0", "10.3", "12.0", "12.1"], source: "ptxas in the triton 3.1.0 and 3.2.0 wheels"}
  - {id: first-blackwell, triton: ">=3.3,<3.6", from-capability: "10.0", ptxas: "12.8", lacks: ["10.3", "12.1"], source: "ptxas and ptxas-blackwell in the triton 3.3.0 to 3.5.1 wheels; triton-lang/triton#10331"}
  - {id: cuda-13.1-blackwell, triton: ">=3.7", from-capability: "10.0", ptxas: "13.1", source: "ptxas-blackwell in the triton 3.7.0 and 3.7.1 wheels"}
  - {id: cuda-13-blackwell, triton: ">=3.8", from-capability: "10.0", ptxas: "13.3", source: "ptxas-blackwell in the triton 3.8.0 wheel"}
  - {id: cuda-13-hopper, triton: ">=3.9", from-capability: "9.0", ptxas: "13.4", source: "ptxas-blackwell in the triton 3.9.0 wheel"}
