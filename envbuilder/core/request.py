"""What the user asks for, apart from the hardware."""

from typing import Annotated, Literal

from msgspec import Meta, field

from envbuilder.core.finding import Finding
from envbuilder.core.value import Dotted, Value


class UserRequirement(Value, frozen=True, kw_only=True):
    """One of the user's own requirements."""

    requirement: str  # PEP 508, or the URL or path of an unnamed one
    constraint: bool = False  # it limits a package without asking for it
    editable: bool = False
    temporary: bool = False  # it applies to one run only, and is not stored in the lock
    added: bool = False  # nothing declares it, and the user's code needs it
    prebuilt_only: bool = False  # it is left out if it would have to be compiled
    module: str | None = None  # the import for which it was added
    file: str | None = None
    line: int | None = None

    @property
    def origin(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or "--with"


class Model(Value, frozen=True, kw_only=True):
    """The model to be trained, and the oldest transformers that loads it."""

    name: str
    transformers: str | None = None


OneLine = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]+\Z")]


class LocalProject(Value, frozen=True, kw_only=True):
    """A package in the user's repository, to install in editable mode. Its requirements are lines of the request."""

    name: str
    path: OneLine


class ImportedModule(Value, frozen=True, kw_only=True):
    """A third-party module that the user's code imports with no `try` or `if` around the import."""

    name: str
    file: str
    line: int
    certain: bool  # False for an import inside a function


class Request(Value, frozen=True, kw_only=True):
    profile: str = "qlora"
    stack: str | None = None
    python: Dotted | None = None
    python_range: str | None = None  # what the user's files allow
    torch: str | None = None
    variant: str | None = None  # "cu126", "rocm6.4" or "cpu"
    prefer: Literal["proven", "newest"] = "proven"
    strict_driver: bool = False
    # `wanted` is the key in a lock file.
    requirements: tuple[UserRequirement, ...] = field(default=(), name="wanted")
    extra_indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    model: Model | None = None
    conda: Literal["pip", "native"] = "pip"
    as_of: str | None = None  # only files uploaded before this time: "2023-10-02T00:00:00Z"
    base_image: str | None = None
    prebuilt: str | None = None
    only_binary: tuple[str, ...] = ()  # packages that may not be built from source, or ":all:"
    ignore: tuple[str, ...] = ()  # the findings that are waived: CODE or CODE:PACKAGE
    code: tuple[str, ...] = ()  # the user's scripts, notebooks and folders, which the packages must fit
    imports: tuple[OneLine, ...] = ()  # the third-party modules that the code imports when it starts
    projects: tuple[LocalProject, ...] = ()
    import_paths: tuple[OneLine, ...] = ()  # folders of the repository that the code imports from
    dated_by_commit: bool = False  # `as_of` is the day of the code's last commit
    relax: bool = False  # the user's own pins may be changed if they cannot work
    # The fields below also come from the user's files and flags, but a lock does not store them.
    index_url: str | None = None
    torch_index_url: str | None = None
    preferred: tuple[tuple[str, str], ...] = ()  # versions to take where they fit, also of "python"
    model_source: str | None = None  # the folder or the name that the model is read from
    modules: tuple[ImportedModule, ...] = ()
    offered: tuple[UserRequirement, ...] = ()  # named by the repository, and taken only if imported
    proof: bool = True
    findings: tuple[Finding, ...] = ()
    files: tuple[str, ...] = ()  # every file that was read to make the request

    @property
    def anchors(self) -> dict[str, str]:
        """The versions to stay as near to as possible, by package.

        They come from the request's date, from the repository's files, or from pins that --relax removed.
        """
        return dict(self.preferred) if self.as_of or self.code or self.relax else {}
