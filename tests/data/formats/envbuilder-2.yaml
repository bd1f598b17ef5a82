# The request behind this lock, in the words of `envbuilder lock`'s flags. You may edit it.
version: 2
gpu:
- '3090'
- p40
driver: 535.104.05
glibc: '2.17'
os: linux
machine: x86_64
container: true
profile: trl
python: '3.10'
torch: 2.7.1
cuda: '12.6'
prefer: newest
strict-driver: false
requirements:
- ../requirements.txt
with:
- wandb>=0.19
model: qwen3-8b
conda: pip
only-binary:
- ':all:'
ignore:
- missing-name:wandb
