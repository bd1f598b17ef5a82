"""`--conda native`: conda's own build of the stack's torch, checked against the same rules as the wheel."""

from collections.abc import Iterator

from msgspec.structs import replace

from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.pins import Pins
from envbuilder.core.stack import Stack, Verdict
from envbuilder.core.value import Dotted
from envbuilder.core.wheels import TorchBuild, variant_cuda
from envbuilder.matrix.rows import CondaBuild
from envbuilder.matrix.store import Matrix
from envbuilder.rules.rules import judge

# What conda-forge's pytorch and pip depend on. conda owns these, so pip must not install them again.
_WITH_PYTORCH = (
    "filelock", "fsspec", "jinja2", "markupsafe", "mpmath", "networkx", "numpy", "packaging", "setuptools", "sympy",
    "typing_extensions",
)  # fmt: skip


def conda_builds(torch: str, target: Target, matrix: Matrix) -> list[CondaBuild]:
    known = (target.os, target.machine) == ("linux", "x86_64") and not (target.cpu or target.amd)
    return [row for row in matrix.table("conda", CondaBuild) if known and row.torch == torch]


def conda_build(row: CondaBuild) -> TorchBuild:
    variant = row.build.replace("cuda", "cu")
    return TorchBuild(
        version=row.torch, variant=variant, index="default", os="linux", machine="x86_64",
        cuda=variant_cuda(variant), archs=tuple(row.archs.split()), glibc=Dotted("2.17"), source=row.source,
    )  # fmt: skip


def conda_findings(stack: Stack, target: Target, matrix: Matrix, strict_driver: bool) -> Iterator[Finding]:
    def refuse(message: str, package: str = "torch") -> Finding:
        return Finding(code="no-conda-build", severity="error", message=message, packages=(package,))

    if target.cpu:
        yield refuse("--conda native takes conda's CUDA build of torch, and this lock is for the CPU")
        return
    verdicts = _verdicts(stack, target, matrix, strict_driver)
    if not verdicts:
        yield refuse(
            f"no CUDA build of torch {stack.build.version} on conda-forge is known for {target.label} "
            f"with Python {stack.python} on {target.os} {target.machine}"
        )
        return
    row, verdict = verdicts[0]
    for blocker in verdict.blockers:
        yield replace(blocker, message=f"with conda's {row.build} build, {blocker.message}", severity="error")
    for name in stack.pins:
        if name != "triton" and name in matrix.tracked and matrix.tracked[name].extension:
            yield refuse(f"{name}'s wheel is compiled for torch's wheel, not for conda's build", name)
    if len(stack.pins) > 1:
        yield Finding(
            code="conda-native",
            severity="note",
            message=f"environment.yml takes conda's pytorch {row.torch} {row.build}, which only "
            "--conda-lock covers with a hash; the other files keep torch's wheel",
            source=row.source,
        )


def conda_specs(stack: Stack, target: Target, matrix: Matrix, strict_driver: bool) -> tuple[str, ...]:
    """Return conda's specs for the stack's torch. They name the build, or the solver might take one for the CPU."""
    row, verdict = _verdicts(stack, target, matrix, strict_driver)[0]
    # Use upper bounds and not pins: conda-forge may be a release behind, and the pin already meets every other cap.
    brought = (f"{name}<={pin}" for name in _WITH_PYTORCH if (pin := stack.pins.get(name.replace("_", "-"))))
    return f"pytorch={row.torch}={row.build}*", f"cuda-version={verdict.stack.build.cuda}", *brought


def _verdicts(
    stack: Stack, target: Target, matrix: Matrix, strict_driver: bool
) -> list[tuple[CondaBuild, Verdict]]:
    """Judge each of conda's builds of the stack's torch, and return them with their verdicts, best first."""
    found = []
    for row in conda_builds(stack.build.version, target, matrix):
        if stack.python in row.pythons:
            build = conda_build(row)
            pins = Pins(versions=stack.pins, python=stack.python, build=build)
            findings = judge(pins, target, matrix, strict_driver=strict_driver, resolved=True)
            found.append((row, Verdict(stack=replace(stack, build=build), findings=tuple(findings))))
    return sorted(found, key=lambda pair: len(pair[1].blockers))
