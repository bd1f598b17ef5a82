"""Check that a Triton release compiles for the target's GPUs, and that the driver can load the compiled code."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from envbuilder.core.finding import Finding, Fix
from envbuilder.core.hardware import Target
from envbuilder.core.value import Dotted
from envbuilder.core.versions import allows, version
from envbuilder.matrix.store import Matrix

TRITON_CODES = frozenset({"triton-driver", "triton-gpu"})
_UNKNOWN_TO_PTXAS = "its ptxas does not know that GPU"
_FIRST_BF16 = Dotted("8.0")  # an older GPU has no bfloat16, so nobody asks Triton for it


class _Known(NamedTuple):
    """What is known about one Triton release on one GPU architecture."""

    ptxas: Dotted | None
    fails: dict[str, str]  # the compiler's error message, by test kernel
    source: str

    def without_ptxas(self) -> "_Known":
        """Return the facts that still hold when another ptxas is used: the failures of Triton's own compiler."""
        fails = {kernel: cause for kernel, cause in self.fails.items() if not _is_of_ptxas(cause)}
        return self._replace(fails=fails)


def triton_findings(
    triton: str, needed_by: str | None, target: Target, matrix: Matrix, *, other_ptxas: bool = False
) -> Iterator[Finding]:
    """Check Triton against the GPUs and driver.

    `needed_by` names a package that cannot run without Triton; a finding is an error only if there is one and no kernel
    works. `other_ptxas` means that the user has replaced Triton's own ptxas.
    """
    known = {gpu: _known(triton, gpu.capability, matrix) for gpu in target.gpus if gpu.capability}
    if other_ptxas:
        known = {gpu: facts.without_ptxas() for gpu, facts in known.items()}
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
        remedy = "Use another torch version, which comes with another Triton."
        if any(map(_is_of_ptxas, fails.values())):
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
    # If no GPU is named, use the facts for the oldest architecture.
    every = list(known.values()) or [_known(triton, Dotted("0"), matrix)]
    newest = max(every, key=lambda facts: facts.ptxas or Dotted("0"))
    cuda = matrix.cuda_version(newest.ptxas) if newest.ptxas else None
    if (
        cuda
        and not other_ptxas
        and target.driver
        and not target.driver.reaches(floor := cuda.floor(target.driver_os))
    ):
        yield about(
            code="triton-driver",
            severity="error" if needed_by else "warning",
            message=f"Triton {triton} needs driver {floor} or newer, so on {target.driver} {effect}",
            remedy=f"Upgrade the driver to {floor.major} or newer, or point TRITON_PTXAS_PATH at an older ptxas.",
            needed=f"driver >={floor}",
            fixes=(Fix(driver=floor),),
            found=f"driver {target.driver}",
            source=newest.source,
        )


def _is_of_ptxas(cause: str) -> bool:
    """Return whether a kernel failed because ptxas does not know the GPU, which a newer ptxas cures."""
    return "gpu-name" in cause or cause == _UNKNOWN_TO_PTXAS


def _known(triton: str, capability: Dotted, matrix: Matrix) -> _Known:
    """Look up a Triton release on one architecture, in a site's own rows or else in the recorded test results.

    A recorded failure applies only to the same minor version of Triton and the same architecture. For an untested
    release or GPU, the ptxas of the nearest older one is assumed.
    """
    for stated in reversed(matrix.triton_assemblers):
        if allows(stated.triton, triton) and capability >= (stated.from_capability or capability):
            lacks = {"norm": _UNKNOWN_TO_PTXAS} if capability in stated.lacks else {}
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
