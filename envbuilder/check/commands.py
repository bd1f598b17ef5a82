"""Find the install commands in a shell script, a Dockerfile's RUN lines, or a page of instructions."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from envbuilder.check.branches import Branches, Condition, condition
from envbuilder.check.environments import DRY_RUN, Environments, folder_of
from envbuilder.core.errors import BadInput
from envbuilder.core.files import read_text
from envbuilder.core.finding import Finding
from envbuilder.requirements.conda import conda_listed, conda_spec, read_environment
from envbuilder.requirements.entry import add_entry
from envbuilder.requirements.listed import VARIANT, CondaSpec, Listed, Place, shown
from envbuilder.requirements.pip import apply_option, include, read_lines

COMMAND = re.compile(
    r"(?i)(?<![\w.-])(python[\d.]* -m |uv )?(pip[\d.]*|conda|(micro)?mamba|uv|poetry|pixi|pdm)(\.exe)?"
    r"( +-\S+( +[^\s-]\S*)??){0,6} +(env +)?(install|create|update|sync|add)\b"
)
_SHELL = re.compile(r"(.*/)?!?((ba|da|z|a|k)?sh|su|runuser)")
_TESTS = ("[", "test ")
_ELSEWHERE = ("ssh", "docker", "podman", "kubectl", "apptainer", "singularity")
_MAX_DEPTH = 8
_INSTALLER = re.compile(
    r"(?:.*[/\\])?[!%]?(pip|python|conda|mamba|micromamba|uv|poetry|pixi|pdm)(3\.\d{1,2})?3?(\.exe)?"
)
_TAKE_A_VALUE = (
    "-r", "--requirement", "-c", "--constraint", "-e", "--editable", "-i", "--index-url", "--default-index",
    "--extra-index-url", "--index", "-f", "--find-links", "-t", "--target", "--prefix", "-p", "--python", "--root",
    "--trusted-host", "--cache-dir", "--timeout", "--default-timeout", "--retries", "--proxy", "--cert", "-C",
    "--config-settings", "--no-binary", "--only-binary", "--upgrade-strategy", "--index-strategy", "--progress-bar",
    "--torch-backend", "--root-user-action", "--use-feature", "--use-deprecated", "--link-mode", "-n", "--name",
    "--channel", "--file", "--solver", "--group", "--optional",
)  # fmt: skip
_SYNONYMS = {"--default-index": "--index-url", "--index": "--extra-index-url"}
_INDEX_VARIABLES = {
    "PIP_INDEX_URL": "--index-url",
    "PIP_EXTRA_INDEX_URL": "--extra-index-url",
    "PIP_FIND_LINKS": "--find-links",
}

Locate = Callable[[str], Place]
"""Where an argument of a command is in its file."""


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Expand $NAME, ${NAME} and ${NAME:-default}. An unknown variable is left as it is."""

    def value(found: re.Match[str]) -> str:
        return variables.get(found[1] or found[2]) or found[3] or found[0]

    return re.sub(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})", value, text)


class Script:
    """A shell script that is being read. It goes through the commands in order and records what they install."""

    def __init__(self, find: Callable[[str], Path | None], environments: Environments | None = None) -> None:
        self.steps: list[Listed] = []
        self.findings: list[Finding] = []
        self.python: str | None = None
        self.written: dict[str, list[tuple[int, str]]] = {}  # the files that echo or printf wrote
        self.environments, self.branches = environments or Environments(), Branches()
        self._find = find

    def run(self, text: str, locate: Locate, variables: Mapping[str, str], depth: int = 0) -> None:
        try:
            commands = list(_commands(text))
        except ValueError as error:
            if "install" in text:
                self.findings.append(
                    locate("").not_judged(f"this command could not be read: {error}", "Check its quotes.")
                )
            return
        self.environments.follow_variables(variables)
        guard: tuple[Condition, ...] = ()  # from the && and || before the command
        for at, (words, redirects, ending) in enumerate(commands):
            argv, first = self.branches.follow(words, ending), len(self.steps)
            self._command(argv, redirects, locate, variables, depth)
            test, own = " ".join(argv), guard
            if ending == "||" and guard[-1:] and guard[-1][0].startswith(_TESTS):
                guard = (*guard[:-1], (guard[-1][0], not guard[-1][1]))
            elif ending == "||" and any(
                COMMAND.search(" ".join(later[0])) for later in commands[at + 1 : at + 2]
            ):
                own, guard = (*guard, condition(test, holds=True)), (*guard, condition(test, holds=False))
            elif ending == "&&" and test.startswith(_TESTS):
                guard = (*guard, condition(test, holds=True))
            elif ending != "&&" or not argv:
                guard = ()
            for step in self.steps[first:]:
                step.conditions = (*self.branches.conditions, *own, *step.conditions)

    def _command(
        self,
        argv: list[str],
        redirects: list[tuple[str, str]],
        locate: Locate,
        variables: Mapping[str, str],
        depth: int,
    ) -> None:
        if argv and argv[0] in ("echo", "printf"):
            if redirects:
                lines = [(locate(word).line or 0, word) for word in argv[1:] if "%s" not in word]
                mode, name = redirects[0]
                self.written[name] = [*(self.written.get(name, ()) if mode == ">>" else ()), *lines]
                if name.endswith(("rc", "profile")):  # every later shell runs such a file
                    self.environments.follow(" ".join(argv[1:]).split())
            return
        self.environments.follow(argv)
        inner = _inner_script(argv)
        if COMMAND.search(" ".join(argv)) and (
            host := next((word for word in argv[:2] if word in _ELSEWHERE), None)
        ):
            self.findings.append(
                locate(host).not_judged(
                    f"what `{host}` installs on another machine or in a container",
                    "Give that install command to `envbuilder check` separately.",
                )
            )
        elif inner is not None and depth < _MAX_DEPTH:
            before, place = self.environments.current, named_by(argv) if "run" in argv[:3] else None
            if place:
                self.environments.current = self.environments.use(place)
            self.run(inner, locate, variables, depth + 1)
            if place:
                self.environments.current = before
        elif self._install(argv, locate, variables):
            self.findings += _unquoted(redirects, locate)
        elif hidden := next((word for word in argv if COMMAND.search(word[:2000])), None):
            message = f"{shown(hidden)} is an argument of `{argv[0][:40]}`, which may run it"
            self.findings.append(
                locate(hidden).not_judged(message, "Give that command to `envbuilder check` separately.")
            )

    def _install(self, argv: list[str], locate: Locate, variables: Mapping[str, str]) -> bool:
        verb = next(
            (at for at, word in enumerate(argv) if word in ("install", "create", "update", "sync", "add")), 0
        )
        tools = [found for word in argv[:verb] if (found := _INSTALLER.fullmatch(word))]
        if not tools:
            return False
        variables = {
            **variables,
            **dict(word.split("=", 1) for word in argv[:verb] if re.match(r"\w+=", word)),
        }
        tool, first = tools[-1][1], len(self.steps)
        if argv[verb] == "add":
            tool = "conda" if tool == "pixi" and "--pypi" not in argv else "pip"
        if tool == "pip":
            listed = Listed(lenient=True)
            for name, option in _INDEX_VARIABLES.items():
                for url in variables.get(name, "").split():
                    apply_option(listed, option, url, locate(""))
            self._pip(listed, argv[verb + 1 :], locate, files=argv[verb] == "sync")
        elif "conda" in tool or "mamba" in tool:
            self._conda(argv[verb + 1 :], locate)
        elif tool != "python":
            message = f"what `{tool} {argv[verb]}` installs is in its lock file"
            self.findings.append(locate(tool).not_judged(message, f"Check {tool}.lock too."))
        if steps := self.steps[first:]:
            python = next((tool[2] for tool in tools if tool[2]), None)
            environment = self._environment(argv, verb, tools[0][0], python, variables, pip=tool == "pip")
            for step in steps:
                step.environment, step.python = environment, f"=={python}.*" if python else step.python
            if environment == self.environments.current:
                self.python = steps[0].python or self.python
        return True

    def _environment(
        self,
        argv: list[str],
        verb: int,
        program: str,
        python: str | None,
        variables: Mapping[str, str],
        *,
        pip: bool,
    ) -> str:
        if {"--dry-run", "--download-only"} & set(argv) or (not pip and "-d" in argv):
            return DRY_RUN
        if not pip:
            place = named_by(argv)
            return (
                self.environments.create(place)
                if place and argv[verb] == "create"
                else self.environments.use(place)
            )
        options = dict(_options(argv))
        folders = [
            *map(options.get, ("-t", "--target", "--prefix", "--root")),
            *map(variables.get, ("PIP_TARGET", "PIP_PREFIX")),
        ]
        named = options.get("--python") or options.get("-p") or ""
        places = [
            *folders,
            named_by(argv[:verb]) if "run" in argv[:verb] else None,
            folder_of(named) or (None if re.fullmatch(r"(python)?[\d.]*|\$.*", named) else named),
            folder_of(program) if "uv" not in program.rpartition("/")[2] else None,
        ]
        return self.environments.use(next(filter(None, places), None), python)

    def _pip(self, listed: Listed, argv: list[str], locate: Locate, *, files: bool) -> None:
        for option, value in _options(argv):
            place = locate(value)
            if "$" in value and (not option or "index" in option):
                message = f"{shown(value)} depends on a variable that has no value here"
                self.findings.append(
                    place.not_judged(message, "Give that variable a value in the file, as in ARG NAME=value.")
                )
            elif option in ("-r", "--requirement", "-c", "--constraint") or (files and not option):
                self._include(listed, value, place, constraint=option in ("-c", "--constraint"))
            elif option in ("", "-e", "--editable"):
                add_entry(listed, value, place, editable=bool(option))
            elif option == "--torch-backend" and re.fullmatch(VARIANT, value):
                listed.variant = value
            elif "://" in value:
                apply_option(listed, _SYNONYMS.get(option, option), value, place)
        listed.upgrade = bool({"-U", "-qU", "-Uq", "--upgrade", "--force-reinstall"} & set(argv))
        listed.no_deps = files or "--no-deps" in argv
        self.steps.append(listed)

    def _include(self, listed: Listed, name: str, place: Place, *, constraint: bool) -> None:
        if name in self.written:
            read_lines(listed, self.written[name], place.file or "", constraint=constraint)
        elif path := self._found(name, place):
            include(listed, path, place, constraint=constraint)

    def _found(self, name: str, place: Place) -> Path | None:
        if not (path := self._find(name)):
            message = f"{shown(name)} was not found next to this file"
            self.findings.append(place.not_judged(message, "Give it to `envbuilder check` separately."))
        return path

    def _conda(self, argv: list[str], locate: Locate) -> None:
        specs: list[CondaSpec] = []
        channels, pip = [], []
        for option, value in _options(argv):
            if option in ("-c", "--channel"):
                channels.append(value)
            elif option in ("-f", "--file") and (path := self._found(value, locate(value))):
                try:
                    conda, *pip = read_environment(read_text(path), str(path), lenient=True)
                except BadInput as error:
                    self.findings.append(
                        locate(value).not_judged(error.message, "Give it to `envbuilder check` separately.")
                    )
                else:
                    specs += conda.conda
                    channels += conda.channels
            elif not option and (spec := conda_spec(value, locate(value))):
                specs.append(spec)
        listed = conda_listed(specs, channels)
        self.steps += [listed, *pip]


def _commands(text: str) -> Iterator[tuple[list[str], list[tuple[str, str]], str]]:
    """Split shell text into simple commands.

    Yield each one's arguments, redirections, and the operator that ends it.
    """
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    tokens = iter([*lexer, ";"])
    argv: list[str] = []
    redirects: list[tuple[str, str]] = []
    for token in tokens:
        if token in ("<", ">", ">>", ">&", "&>", "<<"):
            redirects.append((token, next(tokens, "")))
            argv = argv[:-1] if argv[-1:] == ["2"] else argv
        elif (token and not token.strip("&|;()")) or token.startswith("#"):
            yield argv, redirects, token
            argv, redirects = [], []
            if token.startswith("#"):
                return
        else:
            argv.append(token)


def can_be_read(text: str) -> bool:
    try:
        return bool(list(_commands(text)))
    except ValueError:
        return False


def _inner_script(argv: list[str]) -> str | None:
    """Return the script that `bash -c`, `su -c` or `eval` is given to run, or None for any other command."""
    shell = next((at for at, word in enumerate(argv) if _SHELL.fullmatch(word)), len(argv))
    flag = next((at for at in range(shell, len(argv) - 1) if re.fullmatch(r"-[a-z]*c[a-z]*", argv[at])), None)
    if argv[:1] != ["eval"] and flag is None:
        return None
    text = argv[flag + 1] if flag else " ".join(argv[1:])
    return re.sub(r"(?m)(^\s*#.*)?\n", " ; ", text.replace("\\\n", ""))


def named_by(argv: list[str]) -> str | None:
    """Return the environment that a conda command's -n or -p option names."""
    options = _options(argv)
    return next((value for option, value in options if option in ("-n", "--name", "-p", "--prefix")), None)


def _options(argv: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each option with its value. Positional arguments are yielded under the option ""."""
    rest = iter(argv)
    for word in rest:
        option, equals, value = word.partition("=")
        if not word.startswith("-"):
            yield "", word
        elif option in _TAKE_A_VALUE:
            yield option, value if equals else next(rest, "")


def _unquoted(redirects: list[tuple[str, str]], locate: Locate) -> Iterator[Finding]:
    for sign, name in redirects:
        if re.match(r"=?\d[\d.]*(,|\Z)", name) and sign in ("<", ">"):
            outcome = "the command fails" if sign == "<" else "the installer never sees that version limit"
            message = (
                f"the shell takes {shown(sign + name)} for a redirection to or from a file, so {outcome}"
            )
            yield locate(sign + name).finding(
                "error" if sign == "<" else "warning",
                "unquoted-range",
                message,
                "Put the whole requirement in quotes.",
            )
