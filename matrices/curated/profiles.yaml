# What each kind of work installs. `optional` packages come only where a release fits the stack and the GPUs.
# `classes` must import, or the proof gives an error. `checks` name the smoke test's checks for that work.
matrix-version: 1
rows:
  - id: qlora
    packages: [torch, bitsandbytes, transformers, peft, accelerate, datasets]
    classes: [transformers.Trainer, transformers.TrainingArguments, transformers.AutoModelForCausalLM, transformers.AutoTokenizer, transformers.LlamaForCausalLM]
    checks: [lora]
    source: https://huggingface.co/docs/peft/developer_guides/quantization
  - id: lora
    packages: [torch, transformers, peft, accelerate, datasets]
    classes: [transformers.Trainer, transformers.TrainingArguments, transformers.AutoModelForCausalLM, transformers.AutoTokenizer, transformers.LlamaForCausalLM]
    checks: [lora]
    source: https://huggingface.co/docs/peft/quicktour
  - id: trl
    packages: [torch, bitsandbytes, transformers, peft, accelerate, datasets, trl]
    classes: [transformers.Trainer, transformers.TrainingArguments, transformers.AutoModelForCausalLM, transformers.AutoTokenizer, transformers.LlamaForCausalLM, trl.SFTTrainer]
    checks: [lora, trl]
    source: https://huggingface.co/docs/trl/peft_integration
  - id: unsloth
    packages: [torch, bitsandbytes, transformers, peft, accelerate, datasets, trl, unsloth, torchvision, xformers]
    classes: [transformers.Trainer, transformers.TrainingArguments, transformers.AutoModelForCausalLM, transformers.AutoTokenizer, transformers.LlamaForCausalLM, trl.SFTTrainer]
    checks: [lora, unsloth]
    source: the unsloth 2026.10.9 wheel's metadata
  - id: llamafactory
    packages: [torch, bitsandbytes, transformers, peft, accelerate, datasets, trl, llamafactory]
    classes: [transformers.Trainer, transformers.TrainingArguments, transformers.AutoModelForCausalLM, transformers.AutoTokenizer, transformers.LlamaForCausalLM, llamafactory.train.tuner]
    checks: [lora, llamafactory]
    source: hiyouga/LLaMA-Factory requirements.txt and pyproject.toml, v0.9.2 to v0.9.5
  - id: diffusion
    packages: [torch, bitsandbytes, transformers, peft, accelerate, diffusers, torchvision, safetensors]
    classes: [diffusers.StableDiffusionPipeline, diffusers.AutoencoderKL]
    optional: [xformers]
    checks: [diffusion]
    source: Akegarasu/lora-scripts requirements.txt and install.bash
  - id: grpo
    packages: [torch, bitsandbytes, transformers, peft, accelerate, datasets, trl, vllm]
    classes: [transformers.Trainer, transformers.TrainingArguments, transformers.AutoModelForCausalLM, transformers.AutoTokenizer, transformers.LlamaForCausalLM, trl.GRPOTrainer]
    checks: [lora, grpo]
    source: https://huggingface.co/docs/trl/vllm_integration
  - id: code
    packages: [torch]
    checks: [lora]
    source: the default with --code, where the user's repository names the other packages
