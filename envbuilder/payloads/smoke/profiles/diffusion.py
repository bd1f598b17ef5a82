# mypy: disable-error-code="import-not-found"
"""Train LoRA on a tiny Stable Diffusion: a picture goes through torchvision, the VAE, CLIP and the UNet."""

from __future__ import annotations

from typing import Any

from .. import tiny
from ..check import Check, Context, Failed

_USES = ("diffusers", "transformers", "peft", "safetensors", "torchvision")
_WIDTH = 32


def train(context: Context) -> str:
    import torch
    from diffusers import DDPMScheduler, StableDiffusionPipeline
    from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
    from safetensors.torch import load_file, save_file

    torch.manual_seed(0)
    device = context.device
    vae, encoder, unet = (model.to(device).requires_grad_(False) for model in _models())
    scheduler = DDPMScheduler(steps_offset=1, clip_sample=False)
    latents = vae.encode(_picture()[None].to(device)).latent_dist.mean
    prompt = encoder(torch.tensor([[1, 5, 6, 2]], device=device))[0]
    noise, step = torch.randn_like(latents), torch.tensor([500], device=device)
    noisy = scheduler.add_noise(latents, noise, step)

    # This puts the adapters inside `unet` itself.
    config = LoraConfig(r=8, lora_alpha=8, target_modules=["to_q", "to_k", "to_v", "to_out.0"])
    adapted = get_peft_model(unet, config)
    optimizer = torch.optim.AdamW([weight for weight in unet.parameters() if weight.requires_grad], lr=5e-3)
    history = []
    for _ in range(tiny.STEPS):
        loss = torch.nn.functional.mse_loss(unet(noisy, step, encoder_hidden_states=prompt).sample, noise)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        history.append(loss.item())
    fall = tiny.require_fall(history)

    weights, path = get_peft_model_state_dict(adapted), str(context.folder / "lora.safetensors")
    save_file(weights, path)
    saved = load_file(path)
    if not weights or any(not torch.equal(saved[name], tensor.cpu()) for name, tensor in weights.items()):
        raise Failed("the adapter that was saved is not the one that was trained")

    absent = dict.fromkeys(("tokenizer", "safety_checker", "feature_extractor"))
    pipeline = StableDiffusionPipeline(
        vae=vae, text_encoder=encoder, unet=unet, scheduler=scheduler, requires_safety_checker=False, **absent
    )
    drawn = pipeline(prompt_embeds=prompt, num_inference_steps=2, guidance_scale=1, output_type="np").images
    if not torch.from_numpy(drawn).isfinite().all():
        raise Failed("the pipeline drew a picture whose pixels are not numbers")
    return f"{fall} on a tiny Stable Diffusion; the adapter saves, and the pipeline draws"


def _models() -> tuple[Any, Any, Any]:
    from diffusers import AutoencoderKL, UNet2DConditionModel
    from transformers import CLIPTextConfig, CLIPTextModel

    text = CLIPTextConfig(
        vocab_size=16,
        hidden_size=_WIDTH,
        intermediate_size=_WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        bos_token_id=1,
        eos_token_id=2,
    )
    unet = UNet2DConditionModel(
        sample_size=8,
        layers_per_block=1,
        block_out_channels=(_WIDTH, _WIDTH),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=_WIDTH,
        attention_head_dim=2,
    )
    return AutoencoderKL(block_out_channels=(_WIDTH,)), CLIPTextModel(text), unet


def _picture() -> Any:
    from PIL import Image
    from torchvision import transforms

    steps = [transforms.Resize(8), transforms.ToTensor(), transforms.Normalize([0.5], [0.5])]
    return transforms.Compose(steps)(Image.radial_gradient("L").convert("RGB"))


def operators(context: Context) -> str:
    """Run one of torchvision's compiled operators, since `import torchvision` can succeed even with the wrong torch."""
    import torch
    from torchvision.ops import nms

    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 3], [8, 8, 9, 9]], device=context.device)
    kept = nms(boxes, torch.tensor([0.9, 0.8, 0.7], device=context.device), 0.5).tolist()
    if kept != [0, 2]:
        raise Failed(f"of three boxes, of which the first two overlap, nms kept {kept}")
    return "its compiled operators run"


def attention(context: Context) -> str:
    import torch
    from xformers.ops import memory_efficient_attention

    inputs = torch.randn(3, 2, 64, 64, device=context.device, dtype=torch.float16, requires_grad=True)
    query, key, value = inputs.float()
    results = [
        memory_efficient_attention(*inputs).float(),
        (query @ key.transpose(1, 2) / 8).softmax(-1) @ value,
    ]
    gradients = [torch.autograd.grad(result.sum(), inputs)[0].float() for result in results]
    for what, (found, expected) in (("attention", results), ("attention's gradient", gradients)):
        if not torch.allclose(found, expected, atol=0.03):
            raise Failed(f"its {what} is off by {(found - expected).abs().max().item():.3f}")
    return "its attention agrees with torch's, forward and backward"


CHECKS = (
    Check("torchvision", operators, uses=("torchvision",), after=("torch",)),
    Check("diffusion", train, uses=_USES, after=("torch",)),
    Check("diffusion-steps", train, uses=_USES, after=("cudnn",), on_gpu=True),
    Check("xformers", attention, uses=("xformers",), after=("kernel",), on_gpu=True),
)
