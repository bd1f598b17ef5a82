"""Read text of mixed formats: requirements, commands, tables, reports and pip's own output.

The format of each line is detected separately. A line that names a package in no known format is reported as not
judged.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuilder.check.commands import COMMAND, Script, can_be_read
from envbuilder.check.contents import Contents
from envbuilder.check.listings import HEADER, Rows, row_of
from envbuilder.core.errors import BadInput, EnvbuilderError
from envbuilder.core.finding import Finding
from envbuilder.core.hardware import Host
from envbuilder.core.value import Dotted
from envbuilder.core.wheels import cuda_variant
from envbuilder.host.detect import parse_host
from envbuilder.host.report import field_of, is_report
from envbuilder.matrix.store import Matrix
from envbuilder.requirements.entry import add_entry
from envbuilder.requirements.listed import Listed, Place, shown
from envbuilder.requirements.pip import logical_lines, read_lines
from envbuilder.rules.demands import name_of
from envbuilder.rules.pairs import paired_packages

Lines = Sequence[tuple[int, str]]

_MAX_LINE, _MOST_LISTED = 100_000, 200
# What may come before a command: a prompt, a notebook's ! or %, another command, variables, or a path.
_BEFORE = re.compile(
    r"(.*([$#>%!;`\u276f\u279c]|&&|\|\|)|[-*]|\d+\.|RUN)? *(\w+=\S* +|(sudo|time)( -\w+)* +)*(\S+ -m +|\S*[/\\])?"
)
_PROMPT = re.compile(r"\A(\(\S+\) +)?(PS .*?> *|\S*[$#>%\u276f\u279c] +|[!%]|[-*] +|\d+\. +|RUN +)*")
# Lines of a script that install nothing, and decide whether or where a later line does.
_STEERING = re.compile(
    r"(if|elif) .*[^:]\Z|(for|while|until) .*; *do\b|(then|else|fi|esac|do|done|deactivate)(\Z|[ ;])|case \S+ in\b|;;"
    r"|[\w.*|\"'-]+\)( |\Z)|(source|\.|conda|(micro)?mamba) \S*activate\b|\S+[/\\][Aa]ctivate\b|workon "
    r"|(\S*python\S* -m (venv|virtualenv)|uv venv|virtualenv )"
)
_RUNS_ITS_ARGUMENT = re.compile(
    r"(\A|[ /!])((ba|da|z)?sh( +-\S+)* +-\w*c\w*|eval) +[\"']|\A(conda|(micro)?mamba) run |\Asrun "
)
_INSTALLS = re.compile(r"(?i)\b(pip|conda|uv|mamba|pipx)\d?\b.{0,80} (install|add|uninstall)\b")
_INSTALLED = re.compile(r"Successfully installed (?P<many>.*)|\+ (?P<name>[\w.-]+)==(?P<version>\S+)")
_SATISFIED = re.compile(r"Requirement already satisfied: (?P<name>[\w.-]+).* \((?P<version>\d[\w.+!]*)\)\Z")
_PROGRESS = re.compile(
    r"(Collecting|Downloading|Using cached|Installing collected|Found existing|Uninstalling) "
)
_VERSION = re.compile(r"v?(\d+(\.\w+)+(\+[\w.]+)?)(?!\S)")
_OTHER_NAMES = {"pytorch": "torch", "hf hub": "huggingface-hub"}
_OF_THE_SYSTEM = re.compile(
    r"(os|gcc|clang|cmake|g?libc|python|cuda|cudnn|nccl|nvidia|driver|hip|miopen|rocm|neuron|kernel|platform|cann)(\Z| )"
)


def notebook_lines(text: str, file: str) -> list[tuple[int, str]]:
    """Return the lines of a notebook's cells and outputs, each with its line number in the .ipynb file."""
    lines, start, at = [], 0, 1
    try:
        for cell in json.loads(text)["cells"]:
            for part in (
                cell.get("source", ""),
                *(output.get("text", "") for output in cell.get("outputs", ())),
            ):
                for line in "".join(part).splitlines():
                    found = text.find(json.dumps(line, ensure_ascii=False)[1:-1], start, start + 2**16)
                    at, start = at + text.count("\n", start, max(found, start)), max(found, start)
                    lines.append((at, line))
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"{file} is not a complete notebook: {error}", "Save it again.") from None
    return lines


def read_pasted(lines: Lines, path: Path, matrix: Matrix, *, code: bool = False) -> Contents | None:
    """Read mixed text, or return None if it is a plain requirements file.

    `code` means that the text is from a notebook, where a line such as `a == 1` is Python and not a requirement.
    """
    reader = _Reader(lines, path, matrix, code)
    indents: list[int] = []

    def measured() -> Iterator[tuple[int, str]]:
        for at, line in lines:
            indents.extend([len(line) - len(line.lstrip())] if line.strip()[:1] not in ("", "#") else [])
            yield at, line

    for at, line in logical_lines(measured(), str(path)):
        reader.script.branches.follow_python(line, indents[0] if indents else 0)
        indents.clear()
        reader.read(Place(file=str(path), line=at), line)
    commands = reader.forms - {"requirement"} or any(
        _INSTALLS.search(line[:2000]) for _, line in reader.others
    )
    return reader.contents() if code or commands else None


class _Reader:
    def __init__(self, lines: Lines, path: Path, matrix: Matrix, code: bool) -> None:
        self.text = "\n".join(line for _, line in lines)
        self.file, self.matrix, self.code = str(path), matrix, code
        self.known = {*matrix.tracked, *paired_packages(matrix), *(row.package for row in matrix.needs)}
        self.header = next(
            filter(None, (HEADER.match(line[:1000].lstrip("|> ").replace("|", " ")) for _, line in lines)),
            None,
        )
        self.report = is_report(self.text)
        self.script = Script(lambda name: path.parent / name if os.path.isfile(path.parent / name) else None)  # noqa: PTH113
        self.is_script = any(COMMAND.search(line[:2000]) for _, line in lines)
        self.closes = bool(
            re.search(r"(?m)(^|;)[ \t]*(fi|esac|done)\b", self.text)
        )  # whether the text closes a shell block
        self.shell_file = path.suffix.lower() in (
            ".sh",
            ".bash",
            ".sbatch",
            ".slurm",
        ) or self.text.startswith("#!")
        self.echoed = False  # the rows are an installer's output
        self.forms: set[str] = set()
        self.rows, self.stated, self.asked = Rows(), Listed(lenient=True), Listed(lenient=True)
        self.shown_name = ""  # from the output of `pip show`
        self.others: list[tuple[Place, str]] = []

    def read(self, place: Place, line: str) -> None:
        line = re.sub(r"\A(> )+", "", line)
        form = len(line) <= _MAX_LINE and next(
            (
                name
                for name in ("command", "steering", "output", "row", "field", "requirement")
                if getattr(self, f"_{name}")(place, line)
            ),
            None,
        )
        if form:
            self.forms.add("command" if form == "steering" else form)
            outside = re.sub(r"`[^`]*`", "", line) if "`" in line else ""
            if (
                form == "command"
                and COMMAND.search(outside[:2000])
                and COMMAND.search(line.partition("`")[2][:2000])
            ):
                self.others.append((place, outside))
        else:
            self.others.append((place, line))

    def _command(self, place: Place, line: str) -> bool:
        if not (texts := self._commands_in(line)):
            return False
        self._end_step()
        before = len(self.script.steps), len(self.script.findings)
        for text in texts:
            self.script.run(text, lambda word: place, {})
            if (len(self.script.steps), len(self.script.findings)) != before:
                return True
        return False

    def _commands_in(self, line: str) -> list[str]:
        """List the ways to read a line of text as a shell command, the most likely first."""
        if not (found := COMMAND.search(line[:2000])):
            return []
        spans = [span for span in re.finditer(r"`([^`]+)(?:`|\Z)", line) if COMMAND.search(span[1][:2000])]
        if spans and line.count("`", 0, found.start()) % 2:
            return [self._joined(line, spans)]
        lead = _PROMPT.sub("", line[: found.start()]).replace("\\", "/")
        rest = found[0].lower() + line[found.end() :] if found[0][0].isupper() else line[found.start() :]
        wrapped = _RUNS_ITS_ARGUMENT.search(lead) or (self.closes and _STEERING.match(lead))
        if not (wrapped or (found.start() < 300 and _BEFORE.fullmatch(line[: found.start()]))):
            return [self._joined(line, spans)] if spans else []
        return [lead + rest, rest] if lead and can_be_read(lead + rest) else [rest]

    def _joined(self, line: str, spans: Sequence[re.Match[str]]) -> str:
        """Join the commands in backticks in a sentence into one script. The word "or" makes them alternatives."""
        text = _PROMPT.sub("", spans[0][1])
        for before, span in pairwise(spans):
            either = re.search(r"(?i)\b(or|instead|otherwise)\b|或", line[before.end() : span.start()])
            text += f" {'||' if either else ';'} {_PROMPT.sub('', span[1])}"
        return text

    def _steering(self, place: Place, line: str) -> bool:
        line = _PROMPT.sub("", line) if line[0] != "*" else line
        if not (self.is_script and _STEERING.match(line)) or COMMAND.search(line[:2000]):
            return False
        if not (self.closes or re.search(r"activate|venv|virtualenv|workon|\Ado", line)):
            return False
        self._end_step()
        self.script.run(line.replace("\\", "/"), lambda word: place, {})
        return True

    def _output(self, place: Place, line: str) -> bool:
        found = _INSTALLED.match(line) or _SATISFIED.match(line)
        many = found.groupdict().get("many") if found else None
        pins = [word.rpartition("-")[::2] for word in many.split()] if many else []
        for name, number in pins or ([(found["name"], found["version"])] if found and found["name"] else []):
            self.rows.add(name, number, place)
            self.echoed = True
        return bool(found)

    def _row(self, place: Place, line: str) -> bool:
        tagged = re.match(r"(?i)\W*\[(pip3?|conda)\] *(.*)", line)
        if tagged and tagged[1].lower() != "conda" and "==" in tagged[2]:
            add_entry(self.rows.pip, tagged[2].split()[0], place)
            return True
        row = row_of(tagged[2] if tagged else line.replace("|", " ").strip() if line[0] == "|" else line)
        if not row or not (tagged or self.header or "." in row["version"]):
            return False
        # Outside a table, accept only a name and a version with nothing after them, since a sentence may start the same
        # way.
        loose = not (tagged or self.header) and (
            self.report or self.code or len((row["rest"] or "").split()) > 2
        )
        if loose and "=" not in line and ((row["rest"] or "").strip() or not row["name"].islower()):
            return False
        if self.header and _OF_THE_SYSTEM.match(row["name"].lower()) and row["name"][0].isupper():
            return False
        self.rows.add_row(row, place, of_pip=bool(self.header and not self.header["conda"] and not tagged))
        return True

    def _field(self, place: Place, line: str) -> bool:
        key, value = field_of(line) or ("", "")
        name, number = key.removesuffix(" version"), _VERSION.match(value)
        if key == "name" and re.fullmatch(r"[\w.-]+", value):
            self.shown_name = value
            return False
        if key == "version":
            name, self.shown_name = self.shown_name, ""
        name = _OTHER_NAMES.get(name, name)
        sure = key.endswith("version") or canonicalize_name(name) in self.known or f"{name}:" in line
        if not (number and sure and re.fullmatch(r"[\w.-]+", name)) or _OF_THE_SYSTEM.match(name):
            return (
                self.report
                and bool(key)
                and (bool(_OF_THE_SYSTEM.match(key)) or "not installed" in value.lower())
            )
        self.stated.pin(name, number[1], place)
        return True

    def _requirement(self, place: Place, line: str) -> bool:
        # Beside a report or a table, a lone word is more likely a heading.
        bare = re.fullmatch(r"[\w.-]+", line) and (self.report or self.header or "output" in self.forms)
        if self.shell_file and re.fullmatch(r"[\w./-]+", line) and canonicalize_name(line) not in self.known:
            return False  # a command such as `wait`
        if re.match(r"\w\S* +(.* )?-[a-z]+( |\Z)", line[:2000]):
            return False  # a command such as `rm -r build`
        if self.code or bare or re.match(r"-+\s|-{3}|-+\Z", line):
            return False
        trial = Listed(lenient=True)
        if not re.match(r"-[rc]|--(req|cons)", line):
            read_lines(trial, [(place.line or 0, line)], self.file)
        if any(finding.code == "not-understood" for finding in trial.findings):
            return False
        if self.rows.pip.requirements or self.rows.conda:
            self._end_step()
        read_lines(self.asked, [(place.line or 0, line)], self.file)
        return True

    def _end_step(self) -> None:
        """Close the current install step, so that what comes later in the transcript replaces it."""
        conda, pip = self.rows.contents().steps
        if self.report:  # pip lists conda's packages too
            from_conda = set(map(name_of, conda.requirements))
            pip.requirements = [pin for pin in pip.requirements if name_of(pin) not in from_conda]
        self.script.python = conda.python or self.script.python
        steps = [
            step for step in (self.asked, conda, pip) if step.requirements or step.conda or step.findings
        ]
        for step in steps:
            echo = self.script.steps[-1:] if self.echoed else ()
            step.environment = next((last.environment for last in echo), self.script.environments.current)
            step.conditions = self.script.branches.conditions
        self.script.steps += steps
        self.rows, self.asked, self.echoed = Rows(), Listed(lenient=True), False

    def contents(self) -> Contents:
        self._end_step()
        # A version that a report states was really imported, so it overrides the versions in package lists.
        self.stated.variant, self.stated.routed = _built_for(self.text), ("torch",)
        self.stated.environment = self.script.environments.current
        steps = (*self.script.steps, *([self.stated] if self.stated.requirements else []))
        python = re.search(r"(?im)^\W*Python(?: version)?\W*: *(3\.\d{1,2})\b", self.text)
        whole = self.header or re.search(r"(?m)^(# platform:|@EXPLICIT)", self.text)
        listed = "conda list" if any(step.conda for step in steps) else "pip list"
        kind = "commands" if "command" in self.forms else listed if "row" in self.forms else "report"
        return Contents(
            kind="notebook"
            if self.code
            else "collect_env"
            if "[pip" in self.text and self.report
            else "report"
            if self.report
            else kind,
            steps=steps,
            nature="request"
            if self.forms <= {"command", "requirement"}
            else "record"
            if whole and self.forms == {"row"}
            else "excerpt",
            python=f"=={python[1]}.*" if python else self.script.python,
            machine=self._machine(),
            findings=(*self.script.findings, *self._unread(steps)),
        )

    def _machine(self) -> Host | None:
        if self.report:
            return parse_host(self.text, self.file, self.matrix)
        with suppress(EnvbuilderError):
            return parse_host(self.text, self.file, self.matrix) if "NVIDIA-SMI" in self.text else None
        return None

    def _unread(self, steps: Sequence[Listed]) -> Iterator[Finding]:
        read = {name_of(line) for step in steps for line in step.requirements}
        lines = [
            (place, line) for place, line in self.others if self._names_a_package(line[:_MAX_LINE], read)
        ]
        for place, line in lines[:_MOST_LISTED]:
            names = sorted(self.known.intersection(_words(line[:_MAX_LINE])))
            yield place.not_judged(
                f"{shown(line)} is not in any known format", "Write it as NAME==VERSION.", *names
            )
        if len(lines) > _MOST_LISTED:
            yield lines[_MOST_LISTED][0].not_judged(
                f"{len(lines) - _MOST_LISTED} more lines are not in any known format",
                "Check a smaller part of the file to see them.",
            )

    def _names_a_package(self, line: str, read: set[str | None]) -> bool:
        words = _words(line)
        if _PROGRESS.match(line) and "output" in self.forms:
            return False  # a later line gives the installed version
        if _INSTALLS.search(line[:2000]):
            return True
        if self.code:
            return False
        versioned = re.search(
            rf"[a-z\d\]] ?({'==?' if self.report else '[=<>~]?=|@'}) ?v?\d+\.\d", line[:2000]
        )
        lone = re.fullmatch(r"[-* ]*[a-z][\w.-]*([ :]+v?\d+\.\S+)?,?", line[:200]) and words.isdisjoint(read)
        named = words & self.known
        return bool(
            versioned or lone or named - read or (named and re.search(r"\d\.\d", line) and not self.report)
        )


def _words(line: str) -> set[str]:
    words = re.findall(r"[a-z][a-z0-9]*(?:[-_][a-z][a-z0-9]*)*", line.lower())
    return {_OTHER_NAMES.get(word, word.replace("_", "-")) for word in words}


def _built_for(text: str) -> str | None:
    cuda = re.search(r"(?i)CUDA used to build PyTorch *:[ \t]*(\d{1,2}\.\d\b)?", text)
    if rocm := re.search(r"(?i)ROCM used to build PyTorch *:\s*(\d{1,2}\.\d{1,2})\b", text):
        return f"rocm{rocm[1]}"
    return cuda and (cuda_variant(Dotted(cuda[1])) if cuda[1] else "cpu")
