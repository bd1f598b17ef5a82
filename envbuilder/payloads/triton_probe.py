# mypy: ignore-errors
"""Compile three small kernels with the installed Triton and its own ptxas. It needs no GPU, driver or torch.

    python triton_probe.py 7.5 9.0

It prints a line of JSON for each compute capability. A cubin shows that a kernel compiles, not that it runs.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from unittest.mock import MagicMock

_ASSEMBLERS = []  # each ptxas that ran: a wheel may have two, and Triton chooses by architecture


def _note_assembler(event, arguments):
    if event == "subprocess.Popen" and Path(str(arguments[0])).name.startswith("ptxas"):
        _ASSEMBLERS.append(str(arguments[0]))


sys.addaudithook(_note_assembler)
# Triton 2 imports torch, and its compiler asks it only whether this is ROCm.
sys.modules["torch"] = MagicMock(
    **{"version.hip": None, "autograd.Function": type("Function", (), {"apply": None})}
)

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

RELEASE = tuple(map(int, triton.__version__.split(".")[:2]))
_LIMIT_S = 300
_COMPLAINTS = (  # patterns of compiler errors, the most specific first
    r"ptxas.* (?:error|fatal) *: *(\S.*)",
    r"LLVM ERROR: *(\S.*)",
    r'Assertion .*"(.+)"',
    r"error: *(\S.*)",
)


@triton.jit
def product(left, right, out, depth):
    rows, steps = tl.arange(0, 32), tl.arange(0, 32)
    total = tl.zeros((32, 32), dtype=tl.float32)
    for start in range(0, depth, 32):
        a = tl.load(left + rows[:, None] * depth + (start + steps)[None, :])
        b = tl.load(right + (start + steps)[:, None] * 32 + rows[None, :])
        total += tl.dot(a, b)
    tl.store(out + rows[:, None] * 32 + rows[None, :], total)


@triton.jit
def rms_norm(source, weight, out, width):
    columns = tl.arange(0, 1024)
    inside, start = columns < width, tl.program_id(0) * width
    row = tl.load(source + start + columns, mask=inside, other=0.0).to(tl.float32)
    scale = 1.0 / tl.sqrt(tl.sum(row * row, axis=0) / width + 1e-6)
    scaled = row * scale * tl.load(weight + columns, mask=inside, other=0.0).to(tl.float32)
    tl.store(out + start + columns, scaled, mask=inside)


KERNELS = {
    "norm": (rms_norm, ("*fp16", "*fp16", "*fp16", "i32")),
    "dot-fp16": (product, ("*fp16", "*fp16", "*fp16", "i32")),
    "dot-bf16": (product, ("*bf16", "*bf16", "*bf16", "i32")),
}


def compile_kernel(kernel, types, level):
    """Compile one kernel for the compute capability `level`, leaving a cubin in Triton's cache."""
    if RELEASE >= (3, 0):
        from triton.backends.compiler import GPUTarget

        keys = kernel.arg_names if RELEASE >= (3, 2) else range(len(types))
        source = triton.compiler.ASTSource(kernel, dict(zip(keys, types)))  # noqa: B905
        triton.compile(source, target=GPUTarget("cuda", level, 32))
        return
    # Triton 2 also builds and loads a launcher, which links to the driver.
    for name, module in list(sys.modules.items()):
        for part in ("make_stub", "CompiledKernel"):
            if name.startswith("triton.compiler") and part in vars(module):
                setattr(module, part, MagicMock())
    if RELEASE == (2, 3):
        triton.compile(triton.compiler.ASTSource(kernel, ",".join(types)), target=("cuda", level))
    else:
        triton.compile(kernel, signature=",".join(types), cc=level)


def attempt(kernel, types, level, folder):
    """Compile one kernel and exit. Call this in a forked child, since LLVM aborts the process on some errors."""
    log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(log, stream)
    os.environ["TRITON_CACHE_DIR"] = os.environ["TMPDIR"] = str(folder)
    signal.alarm(_LIMIT_S)
    try:
        compile_kernel(kernel, types, level)
        (folder / "ptxas").write_text(_ASSEMBLERS[-1])
    except Exception:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(0)


def cause(log):
    """Extract the compiler's error from its log, without the paths and addresses that differ between runs."""
    lines = [line for line in log.splitlines() if line[:1].strip()]  # a traceback's source lines are indented
    found = (re.search(pattern, line) for pattern in _COMPLAINTS for line in lines)
    text = next((match[1] for match in found if match), lines[-1] if lines else "the compiler crashed")
    return re.sub(r"0x[0-9a-f]+|\S*/\S+", "...", text)[:120]


def probe(capability):
    answer = {"capability": capability, "fails": {}}
    for name, (kernel, types) in KERNELS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            child = os.fork()
            if not child:
                attempt(kernel, types, int(capability.replace(".", "")), folder)
            if os.waitpid(child, 0)[1] in (signal.SIGALRM, signal.SIGKILL):
                sys.exit(f"compiling {name} for {capability} ran out of time or memory")
            if not any(path.stat().st_size for path in folder.rglob("*.cubin")):
                answer["fails"][name] = cause((folder / "log").read_text(errors="replace"))
            elif "ptxas" not in answer:
                said = subprocess.check_output([(folder / "ptxas").read_text(), "--version"], text=True)
                answer["ptxas"] = re.search(r"release (\d+\.\d+)", said)[1]
    return answer


if __name__ == "__main__":
    # Compute Triton's cache key once, before forking: it hashes the whole wheel, and each child would repeat that.
    for module in [module for name, module in sys.modules.items() if name.startswith("triton.")]:
        for name in {"triton_key", "version_key"} & vars(module).keys():
            getattr(module, name)()
    for each in sys.argv[1:]:
        print(json.dumps(probe(each)), flush=True)
