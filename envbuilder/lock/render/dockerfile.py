"""Render the Dockerfile. It keeps to the classic syntax, since the Docker SDK has no BuildKit."""

import re
import shlex

from msgspec.structs import replace

from envbuilder.core.jinja import fill
from envbuilder.core.lock import Lock, Package
from envbuilder.lock.render.image import describe, registry_base, shell_value
from envbuilder.lock.render.local_wheels import kept_name
from envbuilder.lock.render.preload import PRELOAD_WHEEL
from envbuilder.lock.render.requirements import HASHED, UNHASHED, comes_with_torch, groups, line_of, title

# These packages get an image layer of their own: they are slow to install, and a new requirement seldom changes them.
# If one is missing from this list, rebuilds are only slower.
_BULKY = (
    "bitsandbytes", "transformers", "tokenizers", "huggingface-hub", "peft", "accelerate", "datasets",
    "diffusers", "torchvision", "xformers", "numpy", "scipy", "pandas", "pyarrow", "sympy", "mpmath",
    "networkx", "setuptools", "pygments",
)  # fmt: skip

# The build arguments that `envbuilder docker build` may fill with a credential.
_SITE_VARIABLES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_PROXY", "TORCH_INDEX", "DEBIAN_MIRROR")

# The wheels for x86_64 and aarch64, as the index lists them.
_UV = (
    "uv==0.13.15 --hash=sha256:58264a947daa2a6da71cd7d63542c0cb3369e70aec905fa13d936d7c67c93b28"
    " --hash=sha256:7f8d136d62775710dbcf4b00b784ffbee59151d6f6a68e5dc832505290fb4086"
)


def dockerfile(lock: Lock) -> str:
    image = describe(lock)
    routed = [package.name for package in lock.packages if package.from_torch_index]
    unhashed = groups(lock).get(UNHASHED, [])
    # nvcc 11 accepts no GCC after 11 (crt/host_config.h), and Debian 12's default is 12.
    suffix = "-11" if lock.stack.cuda and lock.stack.cuda.major < 12 else ""
    compilers = ["g++", *([f"g++{suffix}"] if suffix and lock.compiled else [])]
    if lock.toolkit_at_run_time or any(
        package.source_only and package.name not in lock.compiled for package in lock.packages
    ):
        system, reason = compilers, "Some packages are built from source."
    else:
        system, reason = (
            ["gcc", "libc6-dev"] if image.needs_compiler else [],
            "Triton compiles a small C module on first use.",
        )
    # Only the CUDA toolkit needs the list of GPUs. Without that list, the Dockerfile is the same for every host.
    capabilities = ";".join(
        map(str, lock.target.capabilities if lock.compiled or lock.toolkit_at_run_time else ())
    )
    return fill(
        "Dockerfile",
        stack=lock.stack,
        base_image=registry_base(lock),
        toolkit_image=lock.toolkit_image,
        toolkit_at_run_time=lock.toolkit_at_run_time,
        compiled=lock.compiled,
        title=title(lock),
        # Listed by name and not by URL, so that any mirror of the torch index can serve them.
        torch_layer=[
            line_of(replace(package, url=None, extras=()))
            for package in lock.packages
            if comes_with_torch(package)
        ],
        bulky_layer=[line_of(replace(package, extras=())) for package in lock.packages if _is_bulky(package)],
        from_torch_index=routed,
        torch_links=[
            f"{lock.stack.variant}/{page}" for page in ("", *(f"{name}/" for name in routed)) if routed
        ],
        system_packages=system,
        system_reason=reason,
        preload_wheel=PRELOAD_WHEEL if lock.preload else None,
        local_wheels=[local_name(package) for package in lock.packages if package.is_local_wheel],
        built=[shlex.quote(_source(package)) for package in unhashed],
        builds=bool(unhashed) or any(package.needs_build for package in lock.packages),
        builds_hashed=any(package.source_only for package in groups(lock)[HASHED]),
        withheld=[*_SITE_VARIABLES, *lock.variables],
        has_variables=any(
            "${" in (package.url or "") for package in lock.packages if not package.from_torch_index
        ),
        local=any(package.path for package in unhashed),
        # The build context has no .git folder, from which a local package may read its version.
        local_versions={
            re.sub(r"\W+", "_", package.name).upper(): package.version
            for package in unhashed
            if package.path and package.version and not package.file
        },
        build_packages=[*compilers, "git"],
        compiler_settings=f'CC=gcc{suffix} CXX=g++{suffix} TORCH_CUDA_ARCH_LIST="{capabilities}"',
        variables={name: shell_value(name, value) for name, value in image.variables.items()},
        links=image.links,
        labels=image.labels,
        uv=_UV,
    )


def _is_bulky(package: Package) -> bool:
    return package.name in _BULKY and package.hashed and not (package.url or package.source_only)


def local_name(package: Package) -> str:
    """Return the path of a local package in the build context."""
    if package.is_local_wheel:
        return kept_name(package.file)
    return f"local/{package.name}" + (f"/{package.file}" if package.file else "")


def _source(package: Package) -> str:
    return f"./{local_name(package)}" if package.path else line_of(package)
