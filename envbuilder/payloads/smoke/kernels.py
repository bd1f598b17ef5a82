# mypy: disable-error-code="import-not-found"
"""Run one small computation with each GPU library, and check the result on the CPU."""

from __future__ import annotations

from typing import Any

from .check import Context, Failed


def _error(found: Any, expected: Any, limit: float, what: str) -> float:
    error = float((found.cpu().double() - expected.double()).norm() / expected.double().norm())
    if not error <= limit:  # also true of NaN
        raise Failed(f"{what} is off by {error:.2g} of its size, and the limit is {limit}")
    return error


def kernel(context: Context) -> str:
    import torch

    # `torch.cuda.is_available()` is true even when the build has no code for the card.
    total = (torch.arange(1024, device=context.device) * 2).sum().item()
    if total != 1023 * 1024:
        raise Failed(f"a sum came to {total}, not {1023 * 1024}")
    return "a kernel ran and gave the right sum"


def cublas(context: Context) -> str:
    import torch

    torch.manual_seed(0)
    operands = torch.randn(64, 256), torch.randn(128, 256), torch.randn(128)
    worst = 0.0
    for dtype in (torch.float32, torch.float16):
        left, right, bias = (operand.to(dtype) for operand in operands)
        expected = left.double() @ right.double().T
        left, right = left.to(context.device), right.to(context.device)
        product = left @ right.T
        # With a bias, torch goes through cuBLASLt, which is another library.
        linear = torch.nn.functional.linear(left, right, bias.to(context.device))
        worst = max(
            worst,
            _error(product, expected, 0.01, f"a {dtype} product"),
            _error(linear, expected + bias.double(), 0.01, f"a {dtype} linear layer"),
        )
    return f"float32 and float16 products equal the CPU's within {worst:.1e}"


def cudnn(context: Context) -> str:
    import torch

    if not torch.backends.cudnn.is_available():
        raise Failed("this torch was built without cuDNN")
    version = torch.backends.cudnn.version()  # raises when another cuDNN shadows torch's own
    torch.manual_seed(0)
    image, weight = torch.randn(2, 8, 32, 32), torch.randn(16, 8, 3, 3)
    results = []
    for device in ("cpu", context.device):
        filters = weight.clone().to(device).requires_grad_()
        output = torch.nn.functional.conv2d(image.to(device), filters, padding=1)
        output.square().sum().backward()
        results.append((output.detach(), filters.grad))
    _error(results[1][0], results[0][0], 0.01, "a convolution")  # the limit allows for TF32
    _error(results[1][1], results[0][1], 0.01, "a convolution's gradient")
    library = "MIOpen" if getattr(torch.version, "hip", None) else "cuDNN"
    return f"a convolution and its gradient equal the CPU's, with {library} {version}"


def nf4(context: Context) -> str:
    import torch
    from bitsandbytes import functional

    torch.manual_seed(0)
    weights = torch.randn(256, 256).half()
    packed, state = functional.quantize_4bit(weights.to(context.device), quant_type="nf4")
    if packed.numel() * packed.element_size() * 2 != weights.numel():
        raise Failed(f"{weights.numel()} weights were not packed into 4 bits each")
    restored = functional.dequantize_4bit(packed, state, quant_type="nf4")
    # A correct NF4 round trip has a relative error of about 0.09 on normally distributed weights.
    return f"weights came back from 4 bits within {_error(restored, weights, 0.13, 'an NF4 round trip'):.3f}"
