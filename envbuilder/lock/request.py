"""The flags that say what to install, and the `Request` that is built from them and from the files that they name.

To add a flag, add one field to `RequestFlags`. It becomes an option of every command that locks and a key of
envbuilder.yaml, and its value goes to the field of the same name in `Request`.
"""

import os
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Annotated, Literal

from click import Choice, option
from msgspec import field
from msgspec.structs import asdict, replace

from envbuilder.core.errors import BadInput
from envbuilder.core.finding import Finding
from envbuilder.core.request import Model, Request
from envbuilder.core.sources import Sources, only_binary
from envbuilder.core.urls import is_remote
from envbuilder.core.value import Dotted, Progress, Value, silent
from envbuilder.core.variables import expanded
from envbuilder.core.wheels import cuda_variant
from envbuilder.matrix.store import Matrix
from envbuilder.repair.judge import parse_waivers
from envbuilder.rules.dates import releases_at


class RequestFlags(Value, frozen=True, kw_only=True):
    """The command-line flags that say what to install, not yet parsed. None means that a flag was not given."""

    profile: Annotated[
        str | None,
        option(
            "--profile",
            metavar="NAME",
            help="qlora (default), lora, trl, grpo, unsloth, llamafactory, diffusion, or code (default with --code).",
        ),
    ] = None
    stack: Annotated[
        str | None,
        option("--stack", metavar="NAME", help="A built-in stack, as shown by `envbuilder matrix list`."),
    ] = None
    python: Annotated[
        str | None, option("--python", metavar="VERSION", help="The Python version, such as 3.11.")
    ] = None
    torch: Annotated[
        str | None,
        option("--torch", metavar="VERSION", help="The torch version, such as 2.7.1, 2.7 or 2.7.1+cu118."),
    ] = None
    cuda: Annotated[
        str | None, option("--cuda", metavar="VERSION", help="torch's build: 12.6, cu126, rocm7.2 or cpu.")
    ] = None
    prefer: Annotated[
        Literal["proven", "newest"] | None,
        option(
            "--prefer",
            type=Choice(["proven", "newest"]),
            help="Take a tested stack where one fits, or the newest.  [default: proven]",
        ),
    ] = None
    strict_driver: Annotated[
        bool | None,
        option(
            "--strict-driver/--no-strict-driver",
            default=None,
            help="Require the driver that CUDA shipped with, not an older one of the same major version.",
        ),
    ] = None
    code: Annotated[
        tuple[str, ...],
        option(
            "--code",
            multiple=True,
            metavar="PATH",
            help="Your script, notebook or folder, which the packages must fit. "
            "Without -r, its repository's own requirements are taken. Repeatable.",
        ),
    ] = ()
    relax: Annotated[
        bool | None,
        option(
            "--relax/--no-relax",
            default=None,
            help="Change those of your pins that cannot work, as little as possible, and list each change.",
        ),
    ] = None
    requirements: Annotated[
        tuple[str, ...],
        option(
            "-r",
            "--requirements",
            multiple=True,
            metavar="FILE",
            help="A requirements file, pyproject.toml, setup.py or environment.yml. Repeatable.",
        ),
    ] = ()
    packages: Annotated[
        tuple[str, ...],
        option(
            "--with",
            "packages",
            multiple=True,
            metavar="REQ",
            help="Add a package, such as einops or 'peft==0.14.0'. Repeatable.",
        ),
    ] = field(default=(), name="with")
    model: Annotated[
        str | None,
        option(
            "--model",
            metavar="M",
            help="A model that the packages must load: its folder, its Hub id, its config.json, or a family such as qwen3.",
        ),
    ] = None
    conda: Annotated[
        Literal["pip", "native"] | None,
        option(
            "--conda",
            type=Choice(["pip", "native"]),
            help="With native, environment.yml takes torch and CUDA from conda.",
        ),
    ] = None

    extras: Annotated[
        tuple[str, ...],
        option(
            "--extra",
            "extras",
            multiple=True,
            metavar="NAME",
            help="An extra of the pyproject.toml given to -r. Repeatable.",
        ),
    ] = field(default=(), name="extra")
    groups: Annotated[
        tuple[str, ...],
        option(
            "--group",
            "groups",
            multiple=True,
            metavar="NAME",
            help="A dependency group of the pyproject.toml given to -r. Repeatable.",
        ),
    ] = field(default=(), name="group")
    find_links: Annotated[
        tuple[str, ...],
        option(
            "-f",
            "--find-links",
            multiple=True,
            metavar="PLACE",
            help="A folder or web page with more wheels. Repeatable.",
        ),
    ] = ()
    prebuilt: Annotated[
        str | None,
        option(
            "--prebuilt",
            metavar="NAME|URL",
            help="Where to find prebuilt wheels of packages such as flash-attn: releases, astral or none.",
        ),
    ] = None
    as_of: Annotated[
        str | None,
        option(
            "--as-of",
            metavar="DATE",
            envvar="UV_EXCLUDE_NEWER",
            help="Take the releases of that day, where the GPU allows. With --code, the default is the day of "
            "an old repository's last commit; `today` turns that off.",
        ),
    ] = None
    only_binary: Annotated[
        tuple[str, ...],
        option(
            "--only-binary",
            multiple=True,
            metavar="NAME",
            help="Never build this package from source. With :all:, no package is built. Repeatable.",
        ),
    ] = ()
    base_image: Annotated[
        str | None,
        option(
            "--base-image",
            metavar="IMAGE",
            help="A Debian or Ubuntu image that has the lock's Python, or oci:PATH:TAG.",
        ),
    ] = None
    proof: Annotated[
        bool | None,
        option(
            "--proof/--no-proof",
            default=None,
            help="Read the wheels, to check that the packages work together.  [default: proof]",
        ),
    ] = None

    ignore: Annotated[
        tuple[str, ...],
        option(
            "--ignore",
            multiple=True,
            metavar="CODE[:PACKAGE]",
            help="Ignore findings with this code, or only those about one package. Repeatable.",
        ),
    ] = ()

    def resolve(
        self,
        matrix: Matrix,
        folder: Path | None = None,
        sources: Sources | None = None,
        progress: Progress = silent,
        *,
        known: Model | None = None,
        anew: bool = False,
    ) -> Request:
        """Parse the flags, read the files that they name, and return the request.

        `known` is the last lock's model: if --model still names it, the Hub is not contacted. With --code, the request
        keeps the date of the lock in `folder`, unless `anew` is set.
        """
        torch, local = _torch(self.torch) if self.torch is not None else (None, None)
        variant = _variant(self.cuda) if self.cuda is not None else local
        if local and local != variant:
            raise BadInput(
                f"--torch {self.torch} and --cuda {self.cuda} disagree",
                "Leave out --cuda, or the part of --torch after the +.",
            )
        given = {
            name: value for name, value in asdict(self).items() if value and name in Request.__struct_fields__
        }
        request = replace(
            Request(**given),
            profile=matrix.profile(self.profile or ("code" if self.code else "qlora")).id,
            stack=matrix.stack(self.stack).id if self.stack else None,
            python=parse_python(self.python) if self.python is not None else None,
            torch=torch,
            variant=variant,
            model=self._model(matrix, sources, progress, known),
            model_source=self.model,
            as_of=None if self.as_of is None or self._is_undated else parse_date(self.as_of),
            code=tuple(dict.fromkeys(map(os.path.abspath, self.code))),
            find_links=tuple(
                link if is_remote(link) else str(Path(link).absolute())
                for link in map(expanded, self.find_links)
            ),
            only_binary=only_binary(self.only_binary),
            proof=self.proof is not False,
            ignore=parse_waivers(self.ignore),
        )
        if self.base_image is not None:
            require_base(self.base_image)
        if (self.extras or self.groups) and not self.requirements:
            raise BadInput("--extra and --group apply only to a project's file", "Add -r pyproject.toml.")
        if self.requirements or self.packages:
            request = self._with_files(request)
        request = request if self._is_undated else _with_uvs_date(request)
        if self.code:
            from envbuilder.lock.code_request import with_code

            request = with_code(
                request,
                matrix,
                None if anew else folder,
                take=not self.requirements,
                dated=not self._is_undated,
            )
        if not request.as_of:
            return request
        stated = dict(request.preferred) if self.code else {}
        return replace(request, preferred=tuple((dict(releases_at(request.as_of, matrix)) | stated).items()))

    @property
    def _is_undated(self) -> bool:
        return (self.as_of or "").strip().lower() in ("today", "now")

    def _model(
        self, matrix: Matrix, sources: Sources | None, progress: Progress, known: Model | None
    ) -> Model | None:
        if self.model is None or (known and known.name == self.model and not Path(known.name).exists()):
            return known if self.model else None
        from envbuilder.hub.models import find_model

        # Name a local model by its relative path, which is the same in every copy of the project.
        name = os.path.relpath(self.model) if os.path.isabs(self.model) else self.model  # noqa: PTH117
        return find_model(name, matrix, endpoint=sources.hf_endpoint if sources else None, progress=progress)

    def _with_files(self, request: Request) -> Request:
        from envbuilder.requirements import parse_with, read_requirements

        files = {name: read_requirements(Path(name), self.extras, self.groups) for name in self.requirements}
        listed = files.values()
        findings = [finding for file in listed for finding in file.findings]
        binding = {file.variant for file in listed if file.variant and not file.variant_optional}
        if len(binding) > 1 and not request.variant:
            raise BadInput(
                f"the requirements files ask for different torch builds: {' and '.join(sorted(binding))}",
                "Choose one with --cuda.",
            )
        for name, file in files.items():
            if file.variant and file.variant_optional and not request.variant:
                message = f"its extra index of {file.variant} builds is left out: the GPU and driver decide torch's build"
                remedy = f"To require that build, give --cuda {file.variant}."
                findings.append(
                    Finding(code="index-ignored", severity="note", message=message, remedy=remedy, file=name)
                )
        return replace(
            request,
            requirements=(
                *(line for file in listed for line in file.requirements),
                *map(parse_with, self.packages),
            ),
            variant=request.variant or next(iter(binding), None),
            python_range=None
            if request.python
            else ",".join(file.python for file in listed if file.python) or None,
            extra_indexes=tuple(dict.fromkeys(url for file in listed for url in file.extra_indexes)),
            find_links=tuple(
                dict.fromkeys([*request.find_links, *(url for file in listed for url in file.find_links)])
            ),
            as_of=request.as_of
            or next((parse_date(file.exclude_newer) for file in listed if file.exclude_newer), None),
            only_binary=only_binary(
                [*request.only_binary, *(name for file in listed for name in file.only_binary)]
            ),
            files=(*files, *(str(path) for file in listed for path in file.files)),
            preferred=tuple(pin for file in listed for pin in file.preferred.items()),
            index_url=next((file.index_url for file in listed if file.index_url), None),
            torch_index_url=next((file.torch_index for file in listed if file.torch_index), None),
            findings=tuple(findings),
        )


def _with_uvs_date(request: Request) -> Request:
    """Apply the `exclude-newer` date that uv would obey in this folder, unless the request has a date of its own."""
    from envbuilder.lock.sources import uv_settings
    from envbuilder.requirements.uv_policy import uv_policy

    policy = uv_policy(uv_settings(), "uv's settings")
    said = {finding.message for finding in request.findings}
    findings = [finding for finding in policy.left_out(None) if finding.message not in said]
    if policy.date and not request.as_of:
        request = replace(request, as_of=parse_date(policy.date))
        message = f"taken from uv's settings: exclude-newer {policy.date}"
        findings.append(
            Finding(code="stored-request", severity="note", message=message, remedy="--as-of overrides it.")
        )
    return replace(request, findings=(*request.findings, *findings))


def parse_date(text: str) -> str:
    """Parse a date or time into a UTC timestamp. A date with no time means the end of that day."""
    try:
        spelled = re.sub(r"\A(\d{4})[/.](\d\d)[/.]", r"\1-\2-", text.strip().upper()).replace("Z", "+00:00")
        moment = datetime.fromisoformat(spelled) + timedelta(seconds=86399 if len(spelled) == 10 else 0)
        return f"{moment.replace(tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
    except (ValueError, OverflowError):
        raise BadInput(
            f"--as-of, or uv's exclude-newer, is {text[:40]!r}, which is not a date",
            "Give one such as 2023-10-01.",
        ) from None


def require_base(reference: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.+:/@-]*", reference, re.ASCII):
        raise BadInput(
            f"--base-image {reference[:80]!r} is not an image's name",
            "Give REGISTRY/NAME:TAG, or oci:PATH:TAG.",
        )


def _torch(text: str) -> tuple[str, str | None]:
    match = re.fullmatch(
        r"(?:torch)?(?:==|v)?(\d{1,3}(?:\.\d{1,3}){0,2})(?:\+(.+))?", text.strip().lower(), re.ASCII
    )
    if not match:
        raise BadInput(f"--torch {text!r} is not a version", "Give one such as 2.7.1, 2.7 or 2.7.1+cu118.")
    return match[1], _variant(match[2]) if match[2] else None


def _variant(text: str) -> str:
    text = text.strip().lower()
    if re.fullmatch(r"cpu|cu\d{2,3}|rocm\d+(\.\d+)+", text, re.ASCII):
        return text
    if match := re.fullmatch(r"(?:cuda ?)?(\d{1,2}\.\d)(\.\d+)?", text, re.ASCII):
        return cuda_variant(Dotted(match[1]))
    if re.fullmatch(r"1\d\d", text, re.ASCII):
        return f"cu{text}"
    raise BadInput(
        f"--cuda {text!r} is not a CUDA version", "Give one such as 12.6 or cu126, or rocm7.2, or cpu."
    )


def parse_python(text: str) -> Dotted:
    match = re.fullmatch(r"(?:python ?)?(3\.[1-9]?\d)(\.\d+)?", text.strip().lower(), re.ASCII)
    if not match:
        raise BadInput(f"--python {text!r} is not a Python version", "Give one such as 3.10 or 3.12.")
    return Dotted(match[1])
