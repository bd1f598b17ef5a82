"""Reuse an earlier plan: the next plan repeats its request and keeps its stacks."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envbuilder.core.errors import BadInput
from envbuilder.core.lock import LOCK_NAME, Lock
from envbuilder.core.request import Request, UserRequirement
from envbuilder.core.versions import requirement_name
from envbuilder.fleet.chooser import is_current
from envbuilder.fleet.classes import Fleet
from envbuilder.fleet.floors import assign_under_floor, meets
from envbuilder.fleet.planfile import Plan, holds_plan, read_plan
from envbuilder.fleet.planner import Assignment, Group, assign
from envbuilder.fleet.soundness import LockJudge, failure_codes, faults
from envbuilder.lock.lockfile import read_lock
from envbuilder.lock.request import RequestFlags
from envbuilder.lock.run import same_stack_asked
from envbuilder.lock.settings import SETTINGS_NAME, Settings, read_settings
from envbuilder.matrix.store import Matrix


class Previous(NamedTuple):
    plan: Plan | None = None
    locks: Mapping[str, Lock] = {}  # by image name

    @property
    def first(self) -> tuple[str, Lock] | None:
        return next(iter(self.locks.items()), None)


def read_previous(place: Path | None, force: bool) -> Previous:
    if place is None or not holds_plan(place):
        return Previous()
    try:
        plan = read_plan(place)
    except BadInput:
        return Previous()  # the plan is damaged, and the new plan will replace it
    locks = {image.name: read_last_lock(place / image.name, force) for image in plan.images}
    return Previous(plan, {name: lock for name, lock in locks.items() if lock})


def read_last_lock(place: Path, force: bool) -> Lock | None:
    try:
        return read_lock(place) if (place / LOCK_NAME).exists() else None
    except BadInput as error:
        if force:
            return None
        raise BadInput(
            error.message, "Restore it from version control, or replace it with --force."
        ) from None


def stored_flags(place: Path | None, previous: Previous) -> tuple[RequestFlags, tuple[UserRequirement, ...]]:
    """Return an earlier plan's request as flags, and its constraint lines, which the flags cannot express.

    The request is read from envbuilder.yaml, or from the plan's first lock if that file is missing.
    """
    if place and (place / SETTINGS_NAME).is_file():
        return read_settings(place / SETTINGS_NAME).request, ()
    if not (place and previous.first):
        return Settings().request, ()
    name, lock = previous.first
    request = lock.request
    flags = RequestFlags(
        profile=request.profile,
        stack=request.stack,
        python=str(request.python) if request.python else None,
        torch=request.torch,
        cuda=request.variant,
        prefer=request.prefer,
        strict_driver=request.strict_driver,
        packages=tuple(
            ("-e " if line.editable else "")
            + (
                str((place / name / line.requirement).resolve())
                if line.requirement[0] == "."
                else line.requirement
            )
            for line in request.requirements
            if not line.constraint
        ),
        model=request.model.name if request.model else None,
        conda=request.conda,
        only_binary=request.only_binary,
    )
    return flags, tuple(line for line in request.requirements if line.constraint)


def assign_keeping(
    fleet: Fleet,
    request: Request,
    matrix: Matrix,
    previous: Previous,
    *,
    fewest: bool,
    floors: Sequence[str] = (),
) -> Assignment:
    """Assign stacks to nodes, but let a group of nodes keep its stack from the previous plan if that works equally well.

    `fewest` is the flag --fewest. `floors` are minimum versions from --upgrade-package, such as "torch>=2.11".
    """
    floor = next((text for text in floors if requirement_name(text) == "torch"), None)
    plain = partial(assign, matrix=matrix, fewest=fewest)
    assignment = (
        assign_under_floor(fleet.classes, request, floor, plain) if floor else plain(fleet.classes, request)
    )
    given = {group.target: group.image for group in previous.plan.classes} if previous.plan else {}
    taken = {group.stack.name for group in assignment.groups}

    def kept(group: Group) -> Group:
        targets = {at: fleet.classes[at].target for at in group.classes}
        for name in dict.fromkeys(given.get(target) for target in targets.values()):
            lock = previous.locks.get(name or "")
            if not lock or lock.stack.name in taken or not same_stack_asked(lock.request, request):
                continue
            if is_current(lock.stack.torch) != is_current(group.stack.build.version):
                continue
            if floor and meets(group.stack.build.version, floor) and not meets(lock.stack.torch, floor):
                continue
            judge = LockJudge(replace(lock, request=request), matrix)
            if not any(
                faults(judge(target), failure_codes(assignment.own[at].findings))
                for at, target in targets.items()
            ):
                taken.add(lock.stack.name)
                return group._replace(stack=replace(judge.own.stack, packages=()))
        return group

    return assignment._replace(groups=[kept(group) for group in assignment.groups])
