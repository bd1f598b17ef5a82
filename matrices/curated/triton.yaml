# For a site whose Triton is not the default index's, or is given another ptxas. The last row that applies replaces
# what derived/triton.json says of those releases.
#   triton: a range    ptxas: its CUDA version    from-capability: the GPUs that it is for    lacks: those that it does not know
matrix-version: 1
rows: []
