"""Build a plan from the stacks assigned to the nodes and their locks. Every node appears in the plan. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from envbuilder.core.files import to_plain
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Target
from envbuilder.core.lock import Lock
from envbuilder.core.request import Request
from envbuilder.core.value import Dotted
from envbuilder.core.versions import version
from envbuilder.fleet.chooser import is_current
from envbuilder.fleet.classes import Fleet, NodeClass, class_label
from envbuilder.fleet.inventory.slurm import hinted
from envbuilder.fleet.placement import kubernetes_placements, slurm_placements
from envbuilder.fleet.planfile import (
    PLAN_VERSION,
    DriverLimit,
    DriverUpgrade,
    Objection,
    Plan,
    PlannedClass,
    PlannedImage,
    SlurmPlacement,
    Unplaced,
)
from envbuilder.fleet.planner import Assignment
from envbuilder.fleet.slurm_version import NODELIST_IS_A_CHOICE
from envbuilder.fleet.soundness import LockJudge, failure_codes, faults
from envbuilder.fleet.wording import as_unplaced, brief, counted
from envbuilder.host.names import gpu_names
from envbuilder.host.target import say
from envbuilder.matrix.store import Matrix
from envbuilder.rules.refusal import refusal


def account(
    fleet: Fleet,
    assignment: Assignment,
    locks: Mapping[str, Lock],
    request: Request,
    matrix: Matrix,
    *,
    fewest: bool,
    slurm: Dotted | None = None,
    findings: Iterable[Finding] = (),
) -> Plan:
    """Build the plan. `locks` maps each image's name to its lock, in the order of the assignment's groups.

    `fewest` records the flag --fewest. `slurm` is the site's Slurm version, which decides how jobs select their
    nodes.
    """
    judges = {name: LockJudge(lock, matrix) for name, lock in locks.items()}
    given = {at: name for name, group in zip(locks, assignment.groups, strict=True) for at in group.classes}
    classes = [
        _placed(group, given[at], judges, assignment, at) if at in given else _refused(group, request, matrix)
        for at, group in enumerate(fleet.classes)
    ]
    unplaced = [as_unplaced(node) for node in fleet.unclear]
    for planned in classes:
        if planned.image is None:
            reason, code = _reason(planned.findings), planned.findings[0].code
            unplaced += [Unplaced(node=name, reason=reason, code=code) for name in planned.nodes]

    def names(positions: Iterable[int]) -> list[str]:
        return sorted(chain.from_iterable(classes[at].nodes for at in positions))

    shares = [
        [node for at in group.classes for node in fleet.classes[at].nodes] for group in assignment.groups
    ]
    left_out = [node for at, group in enumerate(fleet.classes) if at not in given for node in group.nodes]
    left_out += fleet.unclear
    in_slurm = slurm_placements(
        dict(zip(locks, shares, strict=True)),
        left_out,
        lambda feature: bool(hinted(feature, gpu_names(matrix))),
        by_exclusion=slurm is not None and slurm < NODELIST_IS_A_CHOICE,
    )
    placements = zip(in_slurm, kubernetes_placements(shares, left_out), strict=True)
    images = [
        PlannedImage(
            name=name,
            stack=lock.stack.name,
            python=str(lock.stack.python),
            cuda=to_plain(lock.stack.cuda),
            variant=lock.stack.variant,
            machine=lock.target.machine,
            min_driver=to_plain(lock.stack.min_driver),
            evidence=lock.stack.evidence,
            pins=lock.pins,
            nodes=names(group.classes),
            slurm=placement,
            kubernetes=kubernetes,
        )
        for (name, lock), group, (placement, kubernetes) in zip(
            locks.items(), assignment.groups, placements, strict=True
        )
    ]
    upgrades = [
        DriverUpgrade(
            driver=str(upgrade.driver),
            nodes=names(upgrade.classes),
            saves=upgrade.saves,
            removes=[images[at].name for at in upgrade.removes],
            adds=upgrade.adds,
        )
        for upgrade in assignment.upgrades
    ]
    return Plan(
        plan_version=PLAN_VERSION,
        profile=request.profile,
        fewest=fewest,
        images=images,
        unplaced=unplaced,
        no_gpu=[node.name for node in fleet.without_gpu],
        classes=classes,
        upgrades=upgrades,
        driver_limits=_driver_limits(classes, matrix),
        findings=[
            *findings,
            *_cost_of_sharing(classes, locks, request),
            *_slurm_notes(in_slurm, slurm),
            *inventory_findings(fleet),
        ],
    )


def _cost_of_sharing(
    classes: Sequence[PlannedClass], locks: Mapping[str, Lock], request: Request
) -> Iterator[Finding]:
    """Yield notes on the nodes whose shared image has an older torch than `envbuilder lock` would choose for them alone."""
    behind: dict[tuple[str, str], list[str]] = {}
    for group in classes:
        if group.image and group.own_torch and not group.pays:
            if version(given := locks[group.image].stack.torch) < version(group.own_torch):
                behind.setdefault((given, group.own_torch), []).extend(group.nodes)
    remedy = "--prefer newest gives each class of node its newest stack, which may take more images."
    for (given, own), names in behind.items():
        yield Finding(
            code="older-torch",
            severity="note",
            message=f"{brief(sorted(names))}: the plan gives {counted(len(names), 'node')} torch {given}, "
            f"where `lock` would give {own}",
            remedy="--upgrade chooses the stacks again." if request.prefer == "newest" else remedy,
            packages=("torch",),
        )


def _slurm_notes(placements: Sequence[SlurmPlacement], slurm: Dotted | None) -> Iterator[Finding]:
    if (
        slurm
        and slurm < NODELIST_IS_A_CHOICE
        and any(
            not (placement.option or "").startswith(("--constraint", "--nodelist"))
            for placement in placements
        )
    ):
        yield Finding(
            code="slurm-exclude",
            severity="note",
            message=f"Slurm {slurm} runs a job on every node of --nodelist, so the plan uses --exclude for any other "
            "GPU nodes. A node that is added later is not excluded, so a job may run there with the wrong image",
            remedy="Plan again when nodes are added, or give each node its image's name as a Slurm feature.",
        )


def _reason(findings: Sequence[Finding]) -> str:
    """Explain a refusal in one line, from its last finding (the verdict) and its first (the main cause)."""
    first, last = findings[0], findings[-1]
    said = last.message if first is last else f"{last.message}: {first.message}"
    return " ".join(f"{said}. {last.remedy or first.remedy}".split())


def _placed(
    group: NodeClass, image: str, judges: Mapping[str, LockJudge], assignment: Assignment, position: int
) -> PlannedClass:
    own = assignment.own[position]
    verdicts = {name: judge(group.target) for name, judge in judges.items()}
    accepted = failure_codes(own.findings)
    against = {name: found[0] for name in judges if (found := faults(verdicts[name], accepted))}
    return PlannedClass(
        label=class_label(group.target),
        target=group.target,
        image=image,
        also=[name for name in judges if name != image and name not in against],
        ruled_out={
            name: Objection(code=fault.code, message=fault.message) for name, fault in against.items()
        },
        own_torch=own.stack.build.version,
        pays=is_current(own.stack.build.version) and not is_current(judges[image].lock.stack.torch),
        findings=list(verdicts[image].findings),
        nodes=[node.name for node in group.nodes],
    )


def _refused(group: NodeClass, request: Request, matrix: Matrix) -> PlannedClass:
    return PlannedClass(
        label=class_label(group.target),
        target=group.target,
        findings=_why_none(group.target, request, matrix),
        nodes=[node.name for node in group.nodes],
    )


def _why_none(target: Target, request: Request, matrix: Matrix) -> list[Finding]:
    if target.os != "linux":
        remedy = "Lock for it alone with `envbuilder lock --os windows`, and install that."
        return [say("error", "wrong-platform", "it runs Windows, and images are Linux", remedy)]
    refused = refusal(target, request, matrix)
    return [*refused.findings, say("error", refused.code, refused.message, refused.remedy)]


def _driver_limits(classes: Sequence[PlannedClass], matrix: Matrix) -> list[DriverLimit]:
    """List the nodes whose GPUs are dropped by newer drivers, each with the last driver branch that supports them."""
    nodes: dict[tuple[int, str], list[str]] = {}
    for group in classes:
        driver = group.target.driver
        rows = {row for at in group.target.capabilities if (row := matrix.architectures.get(at))}
        for row in rows:
            if row.last_driver and driver and matrix.branch(driver) <= row.last_driver:
                nodes.setdefault((row.last_driver, row.id), []).extend(group.nodes)
    return [
        DriverLimit(architecture=name, last_driver=str(last), nodes=sorted(nodes[last, name]))
        for last, name in sorted(nodes)
    ]


def inventory_findings(fleet: Fleet) -> Iterator[Finding]:
    """Yield a finding for each assumption that was made about the nodes while reading the inventory."""
    doubts: dict[Finding, list[str]] = {}
    inferred = say(
        "note",
        "gpu-inferred",
        "the GPU model is read from Slurm's features",
        "Run `envbuilder fleet probe` to confirm it.",
    )
    for node in chain.from_iterable(group.nodes for group in fleet.classes):
        if node.error:
            silent = say("warning", "not-probed", f"using another file's data, since {node.error.message}")
            doubts.setdefault(silent, []).append(node.name)
        if node.inferred_from:
            doubts.setdefault(inferred, []).append(node.name)
    for doubt, names in (*doubts.items(), *fleet.remarks.items()):
        yield replace(doubt, message=f"{brief(names)}: {doubt.message}")
