"""Does this Triton compile for these GPUs, and can the driver load what its own ptxas assembles?"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, version
from envbuilder.matrix.store import Matrix

TRITON_CODES = frozenset({"triton-driver", "triton-gpu"})
_FIRST_BF16 = Dotted("8.0")  # an older GPU has no bfloat16, so nobody asks Triton for it


class _Known(NamedTuple):
    """About one release on one architecture."""

    ptxas: Dotted | None
    fails: dict[str, str]  # the compiler's complaint, by probe kernel
    source: str


def triton_findings(triton: str, needed_by: str | None, target: Target, matrix: Matrix) -> Iterator[Finding]:
    """An error where no kernel works and a package cannot do without; otherwise a warning."""
    known = {gpu: _known(triton, gpu.capability, matrix) for gpu in target.gpus if gpu.capability}
    effect = f"{needed_by} cannot run" if needed_by else "torch.compile and other Triton kernels fail"
    about = partial(Finding, packages=("triton", "torch"), known_failure=True)
    failing = [gpu for gpu in known if known[gpu].fails]
    if gpu := min(failing, key=lambda gpu: "norm" not in known[gpu].fails, default=None):
        fails = known[gpu].fails
        if "norm" in fails:
            message = f"Triton {triton} does not compile for {gpu.label} ({fails['norm']}), so {effect}"
        else:
            types = " and ".join(name.removeprefix("dot-") for name in fails)
            message = (
                f"Triton {triton} does not compile tl.dot in {types} for {gpu.label} "
                f"({next(iter(fails.values()))}), so its kernels for attention and matrix products fail"
            )
        remedy = "Use another torch, which brings another Triton."
        if any("gpu-name" in cause for cause in fails.values()):
            remedy = "Use a newer torch, or point TRITON_PTXAS_PATH at a newer CUDA's ptxas."
        yield about(
            code="triton-gpu",
            severity="error" if needed_by and "norm" in fails else "warning",
            message=message,
            remedy=remedy,
            needed=f"code for {gpu.architecture}",
            found=f"triton {triton}",
            source=known[gpu].source,
        )
    # With no GPU named, the oldest architecture stands for any.
    every = list(known.values()) or [_known(triton, Dotted("0"), matrix)]
    newest = max(every, key=lambda facts: facts.ptxas or Dotted("0"))
    cuda = matrix.cuda_version(newest.ptxas) if newest.ptxas else None
    if cuda and target.driver and not target.driver.reaches(floor := cuda.floor(target.driver_os)):
        yield about(
            code="triton-driver",
            severity="error" if needed_by else "warning",
            message=f"Triton {triton} assembles for driver {floor} or newer, so on {target.driver} {effect}",
            remedy=f"Upgrade the driver to {floor.major} or newer, or point TRITON_PTXAS_PATH at an older ptxas.",
            needed=f"driver >={floor}",
            fixes=(Fix(driver=floor),),
            found=f"driver {target.driver}",
            source=newest.source,
        )


def _known(triton: str, capability: Dotted, matrix: Matrix) -> _Known:
    """A site's own row, or else the probe's.

    A failure holds for its own series and architecture alone. For a release or a GPU that was not probed, the
    ptxas is that of the nearest older one.
    """
    for stated in reversed(matrix.triton_assemblers):
        if allows(stated.triton, triton) and capability >= (stated.from_capability or capability):
            lacks = {"norm": "its ptxas does not know that GPU"} if capability in stated.lacks else {}
            return _Known(stated.ptxas, lacks, stated.source)
    asked = version(triton).release
    release = max((number for number in matrix.triton_probes if number <= (*asked, 0)), default=None)
    if release is None:
        return _Known(None, {}, "")
    rows = matrix.triton_probes[release]
    assembled = [row for row in rows.values() if row.ptxas]
    nearest = [row for row in assembled if row.capability <= capability][-1:] or assembled[:1]
    own = rows.get(capability) if release[:2] == asked[:2] else None
    fails = {
        kernel: cause
        for kernel, cause in (own.fails if own else {}).items()
        if kernel != "dot-bf16" or capability >= _FIRST_BF16
    }
    source = f"probe kernels with the triton {'.'.join(map(str, release))} wheel: compiled, not run"
    return _Known(nearest[0].ptxas if nearest else None, fails, source)
