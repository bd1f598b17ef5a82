"""plan.json: what `fleet plan` decided, and what the other fleet commands work from."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from envbuilder.core.errors import BadInput
from envbuilder.core.files import from_plain, read_bytes, require_version, to_plain
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Machine, Target
from envbuilder.core.lock import LOCK_NAME, Evidence, Lock, Word
from envbuilder.host.document import parse_json
from envbuilder.lock.lockfile import read_lock

DEFAULT_FOLDER = Path("gpu-fleet")
PLAN_NAME = "plan.json"
PLAN_VERSION = 1
MAX_PLAN_BYTES = 256 * 2**20

_REPLAN = "Run `envbuilder fleet plan` again."


class SlurmPlacement(Struct, frozen=True, kw_only=True):
    nodelist: str
    constraint: str | None  # Slurm features that only these GPU nodes have, if there are any
    option: str | None  # for sbatch and srun


class PlannedImage(Struct, frozen=True, kw_only=True):
    name: Word  # also the name of its folder
    stack: str
    python: str
    cuda: str | None
    variant: str
    machine: Machine
    min_driver: str | None
    evidence: Evidence
    pins: dict[str, str | None]
    nodes: list[str]
    slurm: SlurmPlacement
    kubernetes: dict[str, Any]  # a part of a pod's spec


class Objection(Struct, frozen=True, kw_only=True):
    code: str
    message: str


class PlannedClass(Struct, frozen=True, kw_only=True):
    label: str
    target: Target
    image: str | None = None
    also: list[str] = field(default_factory=list)  # the other images that would serve it
    # Why each remaining image would not work on these nodes.
    ruled_out: dict[str, Objection] = field(default_factory=dict)
    own_torch: str | None = None  # the torch that `envbuilder lock` would choose for this class alone
    pays: bool = False  # true if it got a torch below 2.6 only because of --fewest
    findings: list[Finding]  # about its image on these nodes, or about why it has no image
    nodes: list[str]


class Unplaced(Struct, frozen=True, kw_only=True, gc=False):
    node: str
    reason: str
    code: str
    where: str | None = None  # the inventory's file and line, if the problem is in the inventory


class DriverUpgrade(Struct, frozen=True, kw_only=True):
    driver: str  # the minimum version to upgrade to
    nodes: list[str]
    saves: int
    removes: list[str]
    adds: list[str]


class DriverLimit(Struct, frozen=True, kw_only=True):
    architecture: str
    last_driver: str  # later branches do not support these nodes' GPUs
    nodes: list[str]


class Plan(Struct, frozen=True, kw_only=True):
    plan_version: int
    profile: str
    fewest: bool
    images: list[PlannedImage]
    unplaced: list[Unplaced]
    no_gpu: list[str]
    classes: list[PlannedClass]
    upgrades: list[DriverUpgrade]
    driver_limits: list[DriverLimit]
    findings: list[Finding]
    # Minimum versions from --upgrade-package. Each applies to every image that has the package.
    floors: list[str] = field(default_factory=list)
    # The version changes since the previous plan. They are reported, but not stored in plan.json.
    moved: list[dict[str, str | None]] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        plain: dict[str, Any] = to_plain(self)
        # Findings have the same keys here as in every other command's JSON.
        plain["findings"] = list(map(_stored, self.findings))
        for part, group in zip(plain["classes"], self.classes, strict=True):
            part["findings"] = list(map(_stored, group.findings))
        return plain


def _stored(finding: Finding) -> dict[str, object]:
    """Convert a finding for plan.json, whose version 1 has no `trigger` key."""
    return {key: value for key, value in finding.as_json().items() if key != "trigger"}


def dump_plan(plan: Plan) -> bytes:
    stored = {key: value for key, value in plan.as_json().items() if value or key not in ("floors", "moved")}
    return msgspec.json.format(msgspec.json.encode(stored)) + b"\n"


def plan_path(place: Path) -> Path:
    return place / PLAN_NAME if place.is_dir() else place


def holds_plan(place: Path) -> bool:
    """Return whether `place` is an envbuilder plan of any version, or a folder with one. An unrelated plan.json is not."""
    path = plan_path(place)
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return b'"plan_version"' in stream.read(100)


def read_plan(place: Path) -> Plan:
    """Read and validate a plan. `place` is the plan's file, or the folder that holds it."""
    path = plan_path(place)
    if not path.exists():
        raise BadInput(
            f"there is no plan at {path}", "Run `envbuilder fleet plan` first, or name its folder."
        )
    plain = parse_json(read_bytes(path, MAX_PLAN_BYTES).decode("utf-8-sig", "replace"), str(path))
    require_version(plain, "plan_version", PLAN_VERSION, path, _REPLAN)
    classes = plain.get("classes")
    for part in (plain, *(classes if isinstance(classes, list) else ())):
        if isinstance(part, dict) and isinstance(part.get("findings"), list):
            part["findings"] = [_kebab(finding) for finding in part["findings"]]
    plan = from_plain(plain, Plan, path, _REPLAN)
    names = {image.name for image in plan.images}
    used = {group.image for group in plan.classes if group.image}
    if not names or used != names or not all(group.nodes and group.target.gpus for group in plan.classes):
        raise BadInput(f"{path} is damaged: its groups of nodes do not match its list of images", _REPLAN)
    return plan


def read_locks(plan: Plan, place: Path) -> dict[str, Lock]:
    """Read the lock of each image in a plan, and return them by image name."""
    folders = {image.name: plan_path(place).parent / image.name for image in plan.images}
    for name, folder in folders.items():
        if not (folder / LOCK_NAME).exists():
            raise BadInput(f"the plan's image {name} has no lock in {folder}", _REPLAN)
    return {name: read_lock(folder) for name, folder in folders.items()}


def _kebab(finding: object) -> object:
    if not isinstance(finding, dict):
        return finding
    return {
        key.replace("_", "-"): value for key, value in finding.items() if key in Finding.__struct_fields__
    }
