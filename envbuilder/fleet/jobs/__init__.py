"""Run a program on cluster nodes, through Slurm, Kubernetes or ssh."""
