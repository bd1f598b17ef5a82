"""The rule that Triton needs a C compiler and Python's headers, since it compiles a launcher on first use."""

from collections.abc import Sequence

from envbuilder.core.finding import Finding
from envbuilder.core.versions import allows


def compiler_finding(
    torch: str | None, *, compiler: bool, chosen: str | None, users: Sequence[str] = ()
) -> Finding:
    """Return the finding for a missing C compiler or Python.h.

    `compiler` says whether a compiler was found, in which case Python.h is what is missing. `chosen` is $CC, and
    `users` are the packages that need Triton.
    """
    lack = f"CC={chosen!r} is not a program" if chosen else "there is no gcc or clang on PATH"
    lack = "there is no Python.h" if compiler else lack
    effect = "torch.compile and other Triton kernels fail"
    if always := bool(torch and allows(">=2.14", torch)):
        effect = f"ordinary training on a GPU fails with torch {torch}"
    return Finding(
        code="no-python-headers" if compiler else "no-c-compiler",
        severity="error" if users or always else "warning",
        message=f"{lack}, and Triton needs to compile C code on first use, so {f'{users[0]} fails' if users else effect}",
        remedy="Unset CC."
        if chosen and not compiler
        else "Install gcc and Python's headers: `apt-get install gcc python3-dev`, "
        "`dnf install gcc python3-devel`, or `module load gcc`.",
        source="triton/runtime/build.py in the triton 3.0.0 wheel; kubeflow/trainer#2884; pytorch/pytorch#196977",
    )
