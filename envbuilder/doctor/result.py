"""The result of a diagnosis, and its output as JSON and as text."""

from collections.abc import Iterator

from envbuilder.core.coverage import Coverage
from envbuilder.core.finding import Finding, errors
from envbuilder.core.hardware import Target
from envbuilder.core.value import Value
from envbuilder.doctor.chain import ChainLink
from envbuilder.doctor.environment import Environment
from envbuilder.doctor.remedy import Change, Remedy
from envbuilder.payloads.doctor import GPU_KERNELS

_TITLES = {"gpu": "GPU", "huggingface": "Hugging Face"}


class Diagnosis(Value, frozen=True, kw_only=True):
    target: Target
    environment: Environment | None = None  # a log can be read without one
    left_out: str = ""  # why the active environment was not used
    image: str | None = None
    chain: tuple[ChainLink, ...] = ()
    findings: tuple[Finding, ...] = ()
    coverage: Coverage | None = None  # of the proof, where the whole environment was examined
    log: tuple[Finding, ...] = ()
    remedy: Remedy = Remedy()
    command: str | None = None

    @property
    def broken(self) -> bool:
        return bool(errors((*self.log, *self.findings)))

    @property
    def first_broken(self) -> str | None:
        return next((link.name for link in self.chain if link.status == "broken"), None)

    def as_json(self) -> dict[str, object]:
        environment, remedy = self.environment, self.remedy
        trials = environment.trials if environment else {}
        return {
            "environment": environment
            and {
                "executable": environment.executable,
                "python": str(environment.python),
                "image": self.image,
            },
            "chain": [
                {"name": link.name, "status": link.status, "detail": link.detail} for link in self.chain
            ],
            "first_broken": self.first_broken,
            "findings": [finding.as_json() for finding in (*self.log, *self.findings)],
            "proof": self.coverage and self.coverage.as_json(),
            "trials": {
                name: {"error": outcome.error, "ending": outcome.ending, "output": outcome.output}
                for name, outcome in trials.items()
            },
            "remedy": {
                "command": self.command,
                "variables": remedy.variables,
                "changes": [
                    {"package": change.package, "before": change.before, "spec": change.spec}
                    for change in remedy.changes
                ],
                "unchecked": remedy.unchecked or None,
                "displaced": remedy.displaced,
                "unmended": [finding.code for finding in remedy.unfixed],
            },
        }

    def chain_lines(self) -> Iterator[str]:
        for link in self.chain:
            mark = "  <- the first broken link" if link.name == self.first_broken else ""
            yield f"{link.status:8} {_TITLES.get(link.name, link.name):13} {link.detail}{mark}"

    def closing_lines(self) -> Iterator[str]:
        """Yield the closing lines: the verdict, and then the command, last so that it is easy to copy."""
        if self.environment is None:
            yield from self._closing_of_log_alone()
            return
        remedy, broken = self.remedy, errors(self.findings)
        if left := ", ".join(dict.fromkeys(finding.code for finding in remedy.unfixed)):
            yield f"No command was found that fixes {left}: follow the advice above."
        yield from self._why_the_log_has_no_fix()
        if not self.command:
            if self.log and not self.environment.trials:
                yield "Nothing was imported. `envbuilder doctor` without --log examines the whole environment."
            elif not broken:
                gpu = (
                    ""
                    if self.environment.passed(GPU_KERNELS) or self.target.cpu
                    else " Nothing ran on a GPU."
                )
                yield f"No error was found in the environment.{gpu}"
                yield "To be sure, train a tiny model in it: `envbuilder smoke`."
            return
        what = (
            "the rest"
            if left
            else "it"
            if broken or remedy.log == "fixed"
            else "the failures that the warnings predict"
        )
        steps = [f"{'unset' if value is None else 'set'} {name}" for name, value in remedy.variables.items()]
        yield f"The smallest change that fixes {what}: {', '.join([*steps, *map(_step, remedy.changes)])}."
        yield self._basis()
        for name, need in remedy.displaced.items():
            yield f"Your {name} asks for {need}, and this change breaks that requirement."
        if self.image:
            yield "In the image's Dockerfile, put installs in a RUN line and variables in ENV lines."
        elif remedy.changes and (self.environment.externally_managed or not self.environment.writable):
            yield "This Python is not yours to change: ask its owner, or make an environment with `envbuilder lock`."
        elif remedy.variables:
            yield "A variable lasts for this shell only: change it in your job script too."
        shell = " in PowerShell" if self.environment.windows else ""
        yield f"Nothing was changed. Run this{shell}, then `envbuilder smoke`:"
        yield ""
        yield f"    {self.command}"

    def _closing_of_log_alone(self) -> Iterator[str]:
        yield f"No environment was used: {self.left_out}."
        yield from self._why_the_log_has_no_fix()
        if not self.command:
            yield "Activate the environment that wrote the log, or give --python or --image, to narrow down the cause."
            return
        yield f"The smallest change that fixes it: {', '.join(map(_step, self.remedy.changes))}."
        yield f"{self._basis()} Versions that the log does not show were taken to be the newest that fit."
        yield "Nothing was changed. Run this where the log was written:"
        yield ""
        yield f"    {self.command}"

    def _why_the_log_has_no_fix(self) -> Iterator[str]:
        if self.remedy.log == "unseen":
            yield "The packages' files do not show the log's error, so no other release can be checked against it."
        elif self.log and self.remedy.unchecked and not self.command:
            yield f"No other release was looked for: {self.remedy.unchecked}."

    def _basis(self) -> str:
        remedy = self.remedy
        if not remedy.changes:
            return "No package has to change."
        if remedy.unchecked:
            return f"That change was checked only against envbuilder's rules, not against the index: {remedy.unchecked}."
        unread = f", except those of {', '.join(remedy.unreadable)}" if remedy.unreadable else ""
        return f"That change was resolved on the index, and checked against the packages' files{unread}."


def _step(change: Change) -> str:
    if change.spec is None:
        return f"remove {change.package}"
    if change.before is None:
        return f"add {change.package}{change.spec}"
    return f"{change.package} {change.before} -> {change.spec.removeprefix('==')}"
