"""`fleet plan`: read the inventories, make the fewest locks that serve their nodes, and assign each node to a lock."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.core.errors import Refused
from envbuilder.core.finding import Finding
from envbuilder.core.folder import write_folder
from envbuilder.core.hardware import Target
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.request import Request
from envbuilder.core.sources import Sources
from envbuilder.core.stack import Verdict
from envbuilder.core.value import Progress, silent
from envbuilder.core.versions import allows, parse_requirement, requirement_name
from envbuilder.fleet.account import account
from envbuilder.fleet.bases import base_for, shared_base
from envbuilder.fleet.changes import successions
from envbuilder.fleet.classes import Fleet, joined, sort_nodes
from envbuilder.fleet.floors import below_floor, meets
from envbuilder.fleet.inventory.read import read_inventory
from envbuilder.fleet.outputs import MAP_NAME, plan_files
from envbuilder.fleet.planfile import PLAN_NAME, Plan, holds_plan
from envbuilder.fleet.planner import Assignment, Group
from envbuilder.fleet.previous import Previous, assign_keeping, read_last_lock, read_previous, stored_flags
from envbuilder.fleet.slurm_version import slurm_version
from envbuilder.fleet.soundness import LockJudge, failure_codes, faults
from envbuilder.lock.assemble import package_notes
from envbuilder.lock.changes import losses
from envbuilder.lock.pin import overlay_names, pin, with_overlays
from envbuilder.lock.render.local_wheels import wheel_copies
from envbuilder.lock.render.outputs import OPTIONAL
from envbuilder.lock.request import RequestFlags, require_base
from envbuilder.lock.settings import SETTINGS_NAME, Settings
from envbuilder.lock.settings_edit import edited_settings
from envbuilder.lock.stored import stored_request
from envbuilder.lock.upgrade import upgrade_names, upgraded
from envbuilder.matrix.store import Matrix
from envbuilder.rules.hardware import target_findings
from envbuilder.rules.select import Selector

_NAME_A_TORCH = (
    "If your requirements need one torch, give it with --torch, to plan for the nodes that can run it."
)


def plan_fleet(
    inventories: Sequence[Path],
    place: Path | None,
    request: RequestFlags,
    matrix: Matrix,
    sources: Sources,
    *,
    driver: str | None = None,
    fewest: bool | None = None,
    upgrade: bool = False,
    upgrade_packages: Sequence[str] = (),
    fresh: bool = False,
    dry_run: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Plan:
    """Find the fewest images that serve the nodes in `inventories`, and write their locks into the folder `place`.

    `driver` is assumed for the nodes whose driver is not listed. The other keyword arguments match the flags of
    `envbuilder fleet plan`. A node that no image serves is listed in the plan's `unplaced`. Nothing is written if
    `place` is None or there is no image. Raises `Refused` if an image's stack does not resolve.
    """
    last = read_previous(place, force)
    previous = Previous() if fresh else last
    stored, constraints = (RequestFlags(), ()) if fresh else stored_flags(place, previous)
    constraints = () if request.requirements else constraints
    settings = Settings(request=request).over(Settings(request=stored))
    known = None
    if place and previous.first:
        matrix = with_overlays(matrix, previous.first[1], place / previous.first[0])
        known = previous.first[1].request.model
    if upgrade_packages:
        upgrade_names(upgrade_packages, list(previous.locks.values()))
    fewest = bool(previous.plan and previous.plan.fewest) if fewest is None else fewest
    floors = {requirement_name(text): text for text in (previous.plan.floors if previous.plan else ())}
    floors |= {requirement_name(text): text for text in upgrade_packages if set(text) & set("<>=")}
    fleet = sort_nodes(read_inventory(inventories, matrix, driver=driver), matrix)
    base = settings.request.base_image
    resolved = replace(settings.request, base_image=None).resolve(
        matrix, place, sources, progress, known=known
    )
    resolved = replace(resolved, requirements=(*resolved.requirements, *constraints))
    locker = _Locker(
        fleet,
        matrix,
        sources,
        place,
        upgrade or fresh,
        force,
        # A minimum version of torch is left out here: it is applied earlier, when the stacks are chosen.
        [text for text in upgrade_packages if text != floors.get("torch")],
        [text for name, text in floors.items() if name != "torch"],
        base,
        progress,
    )
    notes = list(resolved.findings)
    assign = partial(assign_keeping, fleet, matrix=matrix, fewest=fewest, floors=list(floors.values()))
    assignment = assign(resolved, previous=Previous() if upgrade else previous)
    floor = floors.get("torch")
    if floor in upgrade_packages and not any(
        meets(group.stack.build.version, str(floor)) for group in assignment.groups
    ):
        raise Refused(
            f"no node can run a stack with {floor} and this request",
            "Give a lower minimum version. If the plan has --torch or --stack, name a newer one.",
            code="no-stack",
        )
    try:
        locks = locker.locks(assignment, resolved)
    except _Steered as steered:
        # Resolution found that a requested package needs another torch. All images share the request, so choose the
        # stacks again with that torch.
        resolved, placed = replace(resolved, torch=steered.torch), len(assignment.own)
        message = f"your requirements exclude {steered.excluded}, and so chose torch {steered.torch}"
        assignment = assign(resolved, previous=Previous())
        if len(assignment.own) < placed:
            raise Refused(f"{message}, which some nodes cannot run", _NAME_A_TORCH, code="no-stack") from None
        notes.append(Finding(code="torch-steered", severity="note", message=message, packages=("torch",)))
        locks = locker.locks(assignment, resolved)
    notes += dict.fromkeys(note for lock in locks.values() for note in package_notes(lock))
    notes += below_floor(fleet, assignment, locks, floor) if floor else ()
    notes += shared_base(base, locks)
    notes += _leftovers(place, locks) if place and locks else ()
    plan = account(
        fleet, assignment, locks, resolved, matrix, fewest=fewest, slurm=slurm_version(), findings=notes
    )
    plan = replace(plan, floors=list(floors.values()))
    if place and locks and not dry_run:
        files = plan_files(plan, locks, sources)
        if not constraints:
            files[SETTINGS_NAME] = edited_settings(place / SETTINGS_NAME, settings, fresh=fresh)
        ours = [f"{name}/{LOCK_NAME}" for name in locks] + (
            [PLAN_NAME, MAP_NAME, SETTINGS_NAME] if holds_plan(place) else []
        )
        for name, lock in locks.items():
            copies = {f"{name}/{file}": data for file, data in wheel_copies(lock, place / name).items()}
            files, ours = files | copies, [*ours, *copies]
        optional = [f"{name}/{file}" for name in locks for file in OPTIONAL]
        write_folder(files, place, force, owned=ours, optional=optional)
    if not (last.plan and last.first and locks):
        return plan
    steps = successions(last.plan, plan)
    moved = [
        {"image": step.after.name, **move.as_json()} for step in steps if step.after for move in step.moved
    ]
    lost = losses(last.first[1], locks.get(last.first[0]) or next(iter(locks.values())))
    return replace(plan, moved=moved, findings=[*plan.findings, *lost])


class _Steered(Exception):
    def __init__(self, excluded: str, torch: str) -> None:
        self.excluded, self.torch = excluded, torch


class _Locker(NamedTuple):
    fleet: Fleet
    matrix: Matrix
    sources: Sources
    folder: Path | None
    upgrade: bool
    force: bool
    upgrade_packages: Sequence[str]
    floors: Sequence[str]
    base: str | None  # it may have a placeholder for the image's Python
    progress: Progress

    def locks(self, assignment: Assignment, request: Request) -> dict[str, Lock]:
        """Make a lock for each group of the assignment, and return them by image name."""
        locks: dict[str, Lock] = {}
        for group in assignment.groups:
            machine = group.stack.build.machine
            name = stem = group.stack.name + (f"-{machine}" if machine != "x86_64" else "")
            while name in locks:  # the same torch, with different versions of the other packages
                name = f"{stem}-{int(name.removeprefix(stem)[1:] or 1) + 1}"
            if base := base_for(self.base, group.stack.python):
                require_base(base)
            locks[name] = self._lock(name, group, assignment, replace(request, base_image=base))
        return locks

    def _lock(self, name: str, group: Group, assignment: Assignment, request: Request) -> Lock:
        accepted = {
            self.fleet.classes[at].target: failure_codes(assignment.own[at].findings) for at in group.classes
        }

        def unsound(lock: Lock) -> list[Finding]:
            judge = LockJudge(lock, self.matrix)
            return [fault for target, codes in accepted.items() for fault in faults(judge(target), codes)]

        place = (self.folder or Path()) / name
        previous = read_last_lock(place, self.force) if self.folder else None
        previous = (
            replace(previous, packages=(), caps=(), proved=None) if previous and self.upgrade else previous
        )
        verdict, strictest = self._strictest(group, list(accepted), request)

        def locked(request: Request, last: Lock | None) -> Lock:
            temporary = any(line.temporary for line in request.requirements)
            if last and not temporary and self._same(last, group, request, place) and not unsound(last):
                return last
            same = last and last.packages and last.stack.name == group.stack.name
            selector = Selector(strictest, request, self.matrix)
            kept = selector.kept(last) if last and same and request.requirements else None
            if temporary and not kept:
                raise Refused(
                    f"no release that --upgrade-package asks for works with torch {group.stack.build.version}",
                    code="no-stack",
                )
            return pin(
                kept or verdict,
                strictest,
                request,
                self.matrix,
                sources=self.sources,
                folder=place,
                previous=last,
                progress=self.progress,
            )[0]

        try:
            lock = locked(request, previous)
            if texts := [*filter(partial(_below, lock), self.floors), *self.upgrade_packages]:
                lock = upgraded(texts, request, lock, self.sources, self.matrix, locked)
        except Refused as error:
            remedy = "\n".join(filter(None, (error.remedy, None if request.torch else _NAME_A_TORCH)))
            message = f"the image {name} cannot be locked: {error.message}"
            raise Refused(message, remedy, code=error.code, findings=error.findings) from None
        if lock.stack.name != group.stack.name:
            raise _Steered(group.stack.build.label, lock.stack.torch)
        if found := unsound(lock):
            raise Refused(
                f"the packages resolved for the image {name} would not work on all of its nodes",
                "Loosen your pins on the packages named above.",
                code="no-stack",
                findings=list(dict.fromkeys(found)),
            )
        # Store no driver in the lock, so that upgrading a node's driver changes no lock and rebuilds no image.
        return replace(lock, target=joined(list(accepted), None))

    def _strictest(self, group: Group, targets: list[Target], request: Request) -> tuple[Verdict, Target]:
        """Check a group's stack against one target that combines all of the group's GPUs with its oldest driver.

        Return the verdict and that target. If the combination fails, the driver is left out, since the oldest driver
        and the newest GPU may be on different nodes.
        """
        oldest = min(filter(None, (target.driver for target in targets)), default=None)
        for target in (joined(targets, oldest), joined(targets, None)):
            selector = Selector(target, request, self.matrix)
            verdict = selector.judged(group.stack, resolved=bool(group.stack.packages))
            if not verdict.blockers and not any(target_findings(target, self.matrix)):
                break
        return verdict, target

    def _same(self, previous: Lock, group: Group, request: Request, place: Path) -> bool:
        """Return whether the previous lock can be reused without resolving again.

        A lock with a local package never can, since that package's dependencies may have changed.
        """
        return (
            bool(previous.packages)
            and (previous.stack.name, previous.request) == (group.stack.name, stored_request(request, place))
            and previous.overlays == overlay_names(self.matrix, place)
            and not any(package.path for package in previous.packages)
        )


def _below(lock: Lock, floor: str) -> bool:
    line = parse_requirement(floor)
    number = lock.pins.get(requirement_name(floor) or "")
    return bool(line and number and not allows(str(line.specifier), number))


def _leftovers(folder: Path, names: Iterable[str]) -> list[Finding]:
    """Return a note on images that have left the plan. Such images are never deleted, since jobs may still use them."""
    found = sorted({path.parent.name for path in folder.glob(f"*/{LOCK_NAME}")}.difference(names))
    message = f"no longer in the plan: {', '.join(found)}"
    remedy = "Delete their folders, .sif files and modules once no job uses them."
    return [Finding(code="image-unused", severity="note", message=message, remedy=remedy)] if found else []
