# mypy: disable-error-code="import-not-found"
# ruff: noqa: UP006, UP035, UP045
"""Describe the environment that runs this file, and try importing its packages. It only reports, and changes nothing.

    python doctor.py survey SECONDS
    python doctor.py try SECONDS TRIAL[=ARGUMENT]...

It needs only Python 3.6 and the standard library.
"""

import sys

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        del sys.path[0]  # a user's own `random.py` would shadow the standard library's

import csv
import ctypes
import faulthandler
import importlib
import importlib.util
import json
import os
import platform
import re
import shutil
import site
import subprocess
import sysconfig
import tempfile
import traceback
from email.parser import HeaderParser
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional

MARK = "@envbuilder-doctor-1 "

# A trial is one test, and is usually named after the package that it imports. These trials do more than import. Their
# names have a colon, so that they cannot be confused with a package's.
NUMPY_EXCHANGE = "numpy:exchange"
GPU_START = "torch:gpus"
GPU_KERNELS = "torch:kernels"
BNB_LIBRARY = "bitsandbytes:library"

Facts = Dict[str, Any]

_VARIABLES = (
    "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "BNB_CUDA_VERSION", "CC",
    "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "SLURM_JOB_ID", "TRITON_PTXAS_PATH",
)  # fmt: skip
_COMPILED = re.compile(r"(torch(vision|audio)?|xformers|bitsandbytes|triton|nvidia-.*)$")
_CUDA_LIBRARY = re.compile(r"lib(cu(dart|blas|sparse|solver|fft|rand|dnn|pti)|nv(JitLink|rtc)|nccl).*\.so")
_IMPORTS = {
    "accelerate": "from accelerate import Accelerator",
    "diffusers": "from diffusers import UNet2DConditionModel",
    "flash-attn": "import flash_attn",
    "trl": "import trl; getattr(trl, 'SFTTrainer', None)",
    "xformers": "import xformers.ops",
}


def emit(**event: object) -> None:
    # The leading newline ends any unfinished line of a progress bar.
    sys.stdout.write("\n" + MARK + json.dumps(event) + "\n")
    sys.stdout.flush()


def read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def entries(folder: object) -> List[Path]:
    try:
        return sorted(Path(str(folder)).iterdir())
    except OSError:
        return []


def find(pattern: str, text: str) -> Optional[str]:
    found = re.search(pattern, text, re.MULTILINE)
    return found.group(1) if found else None


def distributions(folder: str) -> Iterator[Facts]:
    for path in entries(folder):
        # pip leaves `~orch-2.1.0.dist-info` behind when it is interrupted.
        if path.suffix not in (".dist-info", ".egg-info") or path.name.startswith("~"):
            continue
        metadata = HeaderParser().parsestr(read(path / "METADATA") or read(path / "PKG-INFO") or read(path))
        name = re.sub(r"[-_.]+", "-", str(metadata["Name"] or "").strip()).lower()
        if name and metadata["Version"]:
            yield {
                "name": name,
                "version": str(metadata["Version"]).strip(),
                "folder": folder,
                "installer": read(path / "INSTALLER").strip(),
                "direct": (path / "direct_url.json").exists() or path.suffix == ".egg-info",
                "requires": [str(line) for line in metadata.get_all("Requires-Dist") or ()],
                "damaged": list(damaged_libraries(path)) if _COMPILED.match(name) else [],
            }


def damaged_libraries(info: Path) -> Iterator[str]:
    for row in csv.reader(
        line for line in read(info / "RECORD").splitlines() if re.search(r"\.(so|dll)", line)
    ):
        if len(row) == 3 and row[2].isdigit():
            path = info.parent / row[0]
            if not (os.path.isfile(path) and path.stat().st_size == int(row[2])):  # noqa: PTH113 (never raises)
                yield row[0]


def copies(folder: str) -> Iterator[Facts]:
    """Yield the torch, torchvision and torchaudio in a folder, as their version.py describes them.

    That file is used because a package's metadata omits the CUDA build, and may be out of date.
    """
    for name in ("torch", "torchvision", "torchaudio"):
        text = read(Path(folder, name, "version.py"))
        facts = {
            key.strip("_"): find("^" + key + r"\b[^=\n]*= *['\"]([^'\"]+)", text)
            for key in ("__version__", "cuda", "hip")
        }
        if facts["version"]:
            yield dict(facts, name=name, folder=folder)


def conda_packages() -> Iterator[Facts]:
    for path in entries(Path(sys.prefix, "conda-meta")):
        if path.suffix == ".json" and path.stem.count("-") >= 2:
            name, number, build = path.stem.rsplit("-", 2)
            # Take only the channel's name from the package's URL, since the rest may contain a token.
            channel = find(r'"url": *"[^"]*/([^/"]+)/[^/"]+/[^/"]+"', read(path))
            yield {"name": name, "version": number, "build": build, "channel": channel}


def conda_program() -> Optional[str]:
    """Return the path of a conda, mamba or micromamba program.

    A script needs the path, since `conda` is often only a function in the user's shell.
    """
    maker = find(r"^# cmd: .*?(micromamba|mamba|conda)\b", read(Path(sys.prefix, "conda-meta", "history")))
    found = [os.environ.get("CONDA_EXE"), os.environ.get("MAMBA_EXE")]
    found += [shutil.which(name) for name in (maker or "conda", "conda", "mamba", "micromamba")]
    return next(filter(None, found), None)


def libraries(folders: List[str]) -> Iterator[Facts]:
    """Yield the CUDA libraries that wheels installed, and those on the dynamic loader's search paths."""
    places = [("wheel", path) for folder in folders for path in entries(Path(folder, "torch", "lib"))]
    for folder in folders:
        for package in entries(Path(folder, "nvidia")):
            places += [("wheel", path) for path in entries(package / "lib")]
        places += [("bitsandbytes", path) for path in entries(Path(folder, "bitsandbytes"))]
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")):
        places += [("LD_LIBRARY_PATH", path) for path in entries(folder)]
    places += [("LD_PRELOAD", Path(path)) for path in re.findall(r"[^: ]+", os.environ.get("LD_PRELOAD", ""))]
    system = ("/usr/local/cuda/lib64", "/usr/lib64", "/usr/lib/" + platform.machine() + "-linux-gnu")
    for folder in (str(Path(sys.prefix, "lib")), "/usr/local/lib", "/usr/lib", *system):
        places += [("system", path) for path in entries(folder)]
    for origin, path in places:
        driver = re.match(r"libcuda\.so\.\d{3}", path.name)
        if driver or _CUDA_LIBRARY.match(path.name) or path.name.startswith("libbitsandbytes_"):
            yield {"origin": origin, "path": str(path), "real": os.path.realpath(str(path))}


def toolkit() -> Optional[str]:
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    places = [home and str(Path(home, "bin")), os.environ.get("PATH"), "/usr/local/cuda/bin"]
    nvcc = shutil.which("nvcc", path=os.pathsep.join(filter(None, places)))
    try:
        said = nvcc and subprocess.run([nvcc, "--version"], stdout=subprocess.PIPE, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    return find(r"release (\d+\.\d+)", str(said))


def survey() -> Facts:
    folders = list(dict.fromkeys(os.path.realpath(folder) for folder in sys.path))
    paths = sysconfig.get_paths()
    try:
        glibc = find(r"(\d+\.\d+)", os.confstr("CS_GNU_LIBC_VERSION") or "")
    except (AttributeError, ValueError, OSError):
        glibc = None
    compilers = (
        [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    )  # Triton searches for a compiler in the same way
    managed = sys.prefix == sys.base_prefix and Path(paths["stdlib"], "EXTERNALLY-MANAGED").exists()
    return {
        "python": ".".join(map(str, sys.version_info[:3])),
        "executable": sys.executable,
        "prefix": sys.prefix,
        "site": os.path.realpath(paths["purelib"]),
        "user-site": os.path.realpath(site.getusersitepackages()) if site.ENABLE_USER_SITE else None,
        "writable": os.access(paths["purelib"], os.W_OK),
        "externally-managed": managed,
        "platform": sys.platform,
        "machine": platform.machine(),
        "glibc": glibc,
        "wsl": "microsoft" in platform.release().lower(),
        "pip": importlib.util.find_spec("pip") is not None,
        "uv": shutil.which("uv"),
        "conda": conda_program(),
        "compiler": any(map(shutil.which, compilers)),
        "headers": Path(paths["include"], "Python.h").exists(),
        "toolkit": toolkit(),
        "variables": {name: os.environ[name] for name in _VARIABLES if name in os.environ},
        "python-path": {
            part: os.path.realpath(part)
            for part in os.environ.get("PYTHONPATH", "").split(os.pathsep)
            if part
        },
        "distributions": [facts for folder in folders for facts in distributions(folder)],
        "copies": [facts for folder in folders for facts in copies(folder)],
        "conda-packages": list(conda_packages()),
        "libraries": list(libraries(folders)),
    }


def try_torch(argument: str) -> Facts:
    import torch

    torch.ones(2).sum().item()
    if torch.version.cuda:
        torch.backends.cudnn.version()  # raises if another cuDNN was loaded in place of its own
    # `torch.cuda.get_arch_list()` is empty on a host without a GPU.
    flags = getattr(torch._C, "_cuda_getArchFlags", lambda: None)() or ""
    mapped = set(re.findall(r"/.*", read(Path("/proc/self/maps"))))
    return {
        "archs": re.findall(r"(?:sm|compute)_\d{2,3}[af]?|gfx[0-9a-f]+", flags),
        "loaded": sorted(path for path in mapped if _CUDA_LIBRARY.match(Path(path).name)),
    }


def try_numpy(argument: str) -> Facts:
    import torch

    torch.from_numpy(torch.ones(2).numpy())
    return {}


def try_gpus(argument: str) -> Facts:
    import torch

    torch.cuda.init()  # unlike is_available(), this raises an error with the reason
    # torch 1.13 counts no device where CUDA_VISIBLE_DEVICES holds UUIDs (pytorch#90543).
    torch.cuda.device_count = getattr(torch._C, "_cuda_getDeviceCount", torch.cuda.device_count)
    gpus = []
    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        if getattr(torch.version, "hip", None):
            gpus.append({"name": card.name, "gfx": getattr(card, "gcnArchName", "").split(":")[0] or None})
        else:
            gpus.append({"name": card.name, "capability": f"{card.major}.{card.minor}"})
    return {"gpus": gpus}


def try_kernels(argument: str) -> Facts:
    import torch

    if not torch.cuda.device_count():
        raise RuntimeError("No CUDA GPUs are available")
    for index in range(torch.cuda.device_count()):
        square = torch.ones(1, 1, 4, 4, device=f"cuda:{index}")
        torch.nn.functional.conv2d(square @ square, square).sum().item()  # cuBLAS, then cuDNN
    return {}


def try_torchvision(argument: str) -> Facts:
    import torch
    import torchvision

    torchvision.ops.nms(torch.tensor([[0.0, 0.0, 1.0, 1.0]]), torch.ones(1), 0.5)
    return {}


def try_library(argument: str) -> Facts:
    """Load bitsandbytes' GPU library directly. A plain import proves nothing: it falls back to the CPU library."""
    import torch  # noqa: F401 (first, as in real use: it loads what this library links to)

    ctypes.CDLL(argument)
    return {}


def try_transformers(argument: str) -> Facts:
    import transformers

    if importlib.util.find_spec("torch"):
        if not transformers.is_torch_available():
            raise ImportError("transformers has disabled PyTorch")
        exec("from transformers import AutoModelForCausalLM, PreTrainedModel, Trainer", {})
    return {}


_TRIALS = {
    "torch": try_torch,
    "torchvision": try_torchvision,
    "transformers": try_transformers,
    NUMPY_EXCHANGE: try_numpy,
    GPU_START: try_gpus,
    GPU_KERNELS: try_kernels,
    BNB_LIBRARY: try_library,
}


def attempt(name: str, argument: str) -> Facts:
    try:
        if name in _TRIALS:
            return _TRIALS[name](argument)
        exec(_IMPORTS.get(name, "import " + (argument or name)), {})
    except (Exception, SystemExit) as error:
        traceback.print_exc(file=sys.stdout)
        cause: BaseException = error
        for _ in range(10):  # transformers wraps the real error in one of its own
            cause = cause.__cause__ or cause
        return {"error": " ".join(f"{type(cause).__name__}: {cause}".split())[:500]}
    return {}


def main(mode: str, seconds: str, *trials: str) -> None:
    def limit() -> None:
        # faulthandler's timer runs in C, so it also ends a call that hangs while holding the GIL.
        faulthandler.dump_traceback_later(float(seconds), exit=True)

    if mode == "survey":
        limit()
        emit(survey=survey())
        return
    with tempfile.TemporaryDirectory(prefix="envbuilder-doctor-") as scratch:
        caches = ("HF_HOME", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH", "MPLCONFIGDIR")
        os.environ.update({name: str(Path(scratch, name)) for name in caches}, HF_HUB_OFFLINE="1")
        for trial in trials:
            name, _, argument = trial.partition("=")
            emit(start=name)
            limit()
            outcome = attempt(name, argument)
            emit(outcome=outcome)
            if "error" in outcome and name in ("torch", GPU_KERNELS):
                break  # nothing that follows could be trusted in this process


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # a library's threads and exit handlers may hang too
