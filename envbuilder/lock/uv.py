"""Run uv with the site's indexes, and with none of the user's settings that would change a resolution."""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit
from uv import find_uv_bin

from envbuilder.core.errors import BadInput, EnvbuilderError, Refused, Unavailable
from envbuilder.core.output import heartbeat
from envbuilder.core.scratch import scratch_folder
from envbuilder.core.signals import child
from envbuilder.core.sources import Sources
from envbuilder.core.urls import split_git_url, without_credentials, without_login
from envbuilder.core.value import Dotted, Progress, silent
from envbuilder.core.variables import note_secret_names, usable
from envbuilder.lock.building import LIFT_BAN, ban, signed_proxies, without_secret_variables
from envbuilder.lock.git import clone, with_git_logins, with_git_rewrites

_KEPT = re.compile(
    r"UV_(CACHE_DIR|LINK_MODE|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|KEYRING_PROVIDER|OFFLINE|CREDENTIALS_DIR"
    r"|HTTP_.*|CONCURRENT_.*|PYTHON_(INSTALL_.*|DOWNLOADS.*|PREFERENCE)|COMPILE_BYTECODE)"
)
_OUTSIDE = re.compile(
    r"Failed to fetch|Request failed|error sending request|401 Unauthorized|403 Forbidden|Git operation failed"
    r"|Git executable not found|network (was|is) disabled|Network connectivity is disabled|No space left"
)


class NoSolution(Refused):
    default_code = "no-resolution"


class HalfInstalled(Refused):
    """uv failed while copying a package, so a second run could mistake that package for installed."""

    default_code = "uv-failed"


class BuildFailed(Refused):
    """The build script of a source release failed."""

    default_code = "uv-failed"


class Uv:
    """Runs uv. Credentials are sent through a pipe, because uv passes its environment variables on to build scripts."""

    def __init__(self, folder: Path, sources: Sources) -> None:
        self.folder, self.sources = folder, sources
        self._signed: dict[str, None] = {}  # the root URL of each server that has a login, with that login
        # The text of the input files that hold secrets, which uv reads from pipes.
        self._secret: dict[Path, str] = {}
        self._copies: dict[str, Path] = {}  # local clones of the git repositories that need a credential
        self._announced: set[str] = set()
        # An environment of each Python that a build script has needed.
        self._builders: dict[Dotted, Path] = {}
        self.configure()

    def configure(self, **settings: Any) -> None:
        indexes: list[dict[str, object]] = [{"url": url} for url in self.sources.extra_indexes]
        indexes += [{"url": self.sources.index_url, "default": True}] if self.sources.index_url else []
        config: dict[str, Any] = {
            **self.sources.uv_settings,
            "allow-insecure-host": list(self.sources.insecure_hosts),
            # If an index has a package but no fitting version, try the next index, as pip's users expect.
            "index-strategy": "unsafe-first-match",
            "index": indexes,
            **{key.replace("_", "-"): value for key, value in settings.items()},
        }
        if "cache-dir" in config:
            config["cache-dir"] = str(Path(str(config["cache-dir"])).expanduser().absolute())
        self._proxies = {
            key.upper().replace("-", "_"): config.pop(key)
            for key in ("http-proxy", "https-proxy")
            if key in config
        }
        self._config = config

    def file(self, name: str, lines: Sequence[str]) -> Path:
        """Write an input file for uv, and return the path to give to `run`.

        A file that holds a secret is not written to disk: `run` passes its text through a pipe.
        """
        text = self._unsigned("".join(f"{line}\n" for line in lines))
        return self._keep(name, text, secret=name.endswith(".txt") and without_credentials(text) != text)

    def _keep(self, name: str, text: str, *, secret: bool) -> Path:
        path = self.folder / name
        self._secret.pop(path, None)
        if secret and os.name != "nt":  # which has no /dev/fd
            self._secret[path] = text
        else:
            path.write_text(text, encoding="utf-8")
        return path

    def _expanded(self, text: str) -> str:
        note_secret_names(text)  # or uv would expand them itself
        return usable(text) if self.sources.trusted else text

    def _unsigned(self, text: str) -> str:
        text = self._expanded(text)
        self._signed |= dict.fromkeys(re.findall(r"https?://[^/\s]+@[^/\s\"']+", text))
        return without_login(text)

    def _config_file(self, proxies: Mapping[str, object]) -> Path:
        """Write uv.toml, and return its path.

        Logins are removed from the URLs in uv's input files, so this file must supply them. Each server with a login is
        listed as an `explicit` index. uv takes no packages from such an index, but sends its login with every request
        to the same server.
        """
        config = {key: value for key, value in self._config.items() if key != "index"}
        config["find-links"] = [self._unsigned(link) for link in config.get("find-links", ())]
        config["index"] = [
            *({**index, "url": self._expanded(index["url"])} for index in self._config["index"]),
            *({"name": f"login{at}", "url": root, "explicit": True} for at, root in enumerate(self._signed)),
        ]
        text = tomlkit.dumps({**config, **proxies})
        return self._keep("uv.toml", text, secret=without_credentials(text) != text)

    def run(self, *arguments: str | Path, progress: Progress = silent, env: Mapping[str, str] = {}) -> None:
        if arguments[:2] in (("pip", "compile"), ("pip", "install")) and "--no-build" not in arguments:
            arguments += tuple(f"--only-binary={name}" for name in self.sources.only_binary)
        while (lines := self._attempt(arguments, progress, env)) is not None:
            if "--offline" in arguments or not self._copy_repository(lines, progress):
                break
        if lines is None:
            return
        lines = [without_credentials(line) for line in lines]
        lacking = r"([\w.-]+) was not found in the package registry|no versions? of ([\w.-]+)"
        if (absent := re.search(lacking, "\n".join(lines))) and "--offline" not in arguments:
            self._require_access(absent[1] or absent[2])
        raise _failure(lines, self.sources.only_binary)

    def run_for(
        self, python: Dotted, *arguments: str | Path, progress: Progress = silent, env: Mapping[str, str] = {}
    ) -> None:
        """Run a uv command for a lock whose Python version is `python`.

        Build scripts first run on envbuilder's own interpreter, so `python` need not be installed. If one fails there,
        the command is run again on `python`.
        """
        try:
            self.run(
                *arguments, "--python", self._builders.get(python, sys.executable), progress=progress, env=env
            )
        except BuildFailed as failure:
            ours = f"{sys.version_info.major}.{sys.version_info.minor}"
            if python in self._builders or str(python) == ours:
                raise
            venv = self.folder / f"python-{python}"
            try:
                self.create_venv(venv, str(python), python, progress)
            except Unavailable:
                failure.remedy = (
                    f"The build script ran on Python {ours}, because the lock's Python {python} could not be found "
                    f"or fetched. Put python{python} on your PATH and try again, or remove that package."
                )
                raise failure from None
            self._builders[python] = venv
            self.run_for(python, *arguments, progress=progress, env=env)

    def create_venv(self, venv: Path, python: str, version: Dotted, progress: Progress) -> None:
        """Create a virtual environment. `python` is a path, or a version that uv finds or downloads."""
        try:
            # pyenv's shims run only the versions in PYENV_VERSION. envbuilder's own Python goes last on PATH.
            path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).resolve().parent)])
            self.run(
                "venv", "--no-project", "--allow-existing", "--python", python, venv,
                env={"PYENV_VERSION": f"{version}:system", "PATH": path}, progress=progress,
            )  # fmt: skip
        except EnvbuilderError as error:
            raise Unavailable(
                f"the lock needs Python {version}, which uv could neither find nor fetch: "
                f"{error.message.partition(': ')[2].splitlines()[0]}",
                f"Install it (`conda create -p ./py python={version}`, pyenv or `module load`) and name it with "
                "--python PATH; or set UV_PYTHON_INSTALL_MIRROR; or lock for another with `envbuilder lock --python`.",
                code="no-python",
            ) from None

    def _attempt(
        self, arguments: Sequence[str | Path], progress: Progress, added: Mapping[str, str]
    ) -> list[str] | None:
        """Run uv once. Return its error output if it failed, and None if it succeeded."""
        env = {**self._environment(), **added}
        proxies = {}
        if arguments[0] != "venv":  # `uv venv` runs no build script, and may need a login to fetch Python
            proxies = signed_proxies(env)
            env = without_secret_variables(env)
        env = with_git_rewrites(env, {url: copy.as_uri() for url, copy in self._copies.items()})
        if self._secret.keys() & set(arguments):
            env["UV_NO_INSTALLER_METADATA"] = "1"  # direct_url.json would keep the token
        lines = []
        with ExitStack() as stack:
            words = ["--config-file", self._config_file(proxies), "--color", "never", *arguments]
            pipes: dict[str | Path, int] = {
                path: stack.enter_context(_pipe(text)) for path, text in self._secret.items() if path in words
            }
            process = stack.enter_context(
                child(
                    [find_uv_bin(), *(f"/dev/fd/{pipes[word]}" if word in pipes else word for word in words)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=tuple(pipes.values()),
                    env=env,
                    encoding="utf-8",
                    errors="replace",
                )
            )
            stack.enter_context(heartbeat("uv is still at work", progress))
            for line in map(str.rstrip, process.stderr or ()):
                self._tell(line, progress)
                if not line.startswith("DEBUG "):
                    lines.append(line)
            process.wait()
        return lines if process.returncode else None

    def _tell(self, line: str, progress: Progress) -> None:
        if script := re.fullmatch(r"(?:DEBUG Preparing metadata for:| *Building) (\S+(?: @ \S+)?)", line):
            if script[1] not in self._announced:
                self._announced.add(script[1])
                progress(f"Running the build script of {without_credentials(script[1])}, which has no wheel")
        elif re.match(r" *(Download|Built|Prepared|Installed|Uninstalled|Using)", line):
            progress(without_credentials(line.strip()))

    def _copy_repository(self, lines: Sequence[str], progress: Progress) -> bool:
        """Clone the git repository that uv could not reach, using the credentials that are hidden from uv."""
        report, env = "\n".join(lines), self._environment()
        found = re.search(r"git\+(\w+://[^\s`]+)", report) if "Git operation failed" in report else None
        if not found or not (self._signed or without_secret_variables(env) != env):
            return False
        repository = split_git_url(found[1])[0]
        if repository in self._copies:
            return False
        progress(f"Cloning {without_credentials(repository)} with your credentials")
        self.copy_of(repository)
        return True

    def copy_of(self, repository: str) -> Path:
        """Return a bare clone of a git repository, which uv then reads in place of the original."""
        repository = self._unsigned(repository)
        if repository not in self._copies:
            copy = self.folder / f"repository-{len(self._copies)}-copy"
            clone(repository, copy, with_git_logins(self._environment(), self._signed))
            self._copies[repository] = copy
        return self._copies[repository]

    def _require_access(self, package: str) -> None:
        """Raise the real error if an index refuses the login, or if its URL is not an index.

        In both cases, uv says only that the package is missing.
        """
        from envbuilder.core.network import Unreachable, list_files, open_session, require_index

        for url in filter(None, (self.sources.index_url, *self.sources.extra_indexes)):
            try:
                list_files(open_session(sources=self.sources), url, package)
            except Unreachable as error:
                # Some public indexes answer 403 for what they lack.
                if url == self.sources.index_url or error.status == 401:
                    raise
        if self.sources.index_url:
            require_index(open_session(sources=self.sources), self.sources.index_url, package)

    def _environment(self) -> dict[str, str]:
        env = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith("UV_") or _KEPT.fullmatch(key)
        }
        if self.sources.ca_cert:
            env["SSL_CERT_FILE"] = self.sources.ca_cert
        if self.sources.proxy:
            env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), self.sources.proxy)
        # Only uv's log tells that it is about to run a build script for a package's metadata.
        log = "uv_distribution::source=debug"
        return {**env, **self._proxies, "UV_NO_WRAP": "1", "GIT_TERMINAL_PROMPT": "0", "RUST_LOG": log}


@contextmanager
def _pipe(text: str) -> Iterator[int]:
    """Yield a file descriptor from which `text` can be read once."""
    reading, writing = os.pipe()

    def feed() -> None:
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as stream:
            stream.write(text.encode())

    threading.Thread(target=feed, daemon=True).start()
    try:
        yield reading
    finally:
        os.close(reading)


@contextmanager
def open_uv(sources: Sources) -> Iterator[Uv]:
    with scratch_folder() as folder:
        yield Uv(folder, sources)


def _failure(lines: Sequence[str], only_binary: Sequence[str]) -> EnvbuilderError:
    start = next((index for index, line in enumerate(lines) if re.match(r"error:|\s*\u00d7", line)), 0)
    report = "\n".join(line for line in lines[start:] if line.strip()).removeprefix("error: ")
    if len(report) > 3000:
        report = f"{report[:1200]}\n[...]\n{report[-1500:]}"
    if _OUTSIDE.search(report):
        from envbuilder.core.network import Unreachable

        error = Unreachable(f"uv could not fetch what it needs: {report}")
        if "Git operation failed" in report:
            error.remedy = (
                "Check the network, and git's credentials for that server. Or replace the git requirement with a "
                "release, as in --with 'NAME==VERSION'."
            )
        return error
    if only_binary and re.search(r"(?i)building (from )?source.*disabled", report):
        return NoSolution(f"{report}\n{ban(only_binary)}", LIFT_BAN)
    if "No solution found" in report or "conflicting URLs" in report:
        return NoSolution(report)
    if re.search("Failed to parse|Distribution not found|does not appear to be a Python project", report):
        return BadInput(f"uv cannot use a requirement: {report}", "Fix that requirement.")
    if "Hash mismatch" in report:
        return Refused(
            f"a file is not the one that was locked: {report}",
            "The mirror's copy is damaged or was changed. Try another with --index-url.",
            code="hash-mismatch",
        )
    kinds = {"Failed to install": HalfInstalled, "The build backend returned an error": BuildFailed}
    kind = next((kind for words, kind in kinds.items() if words in report), Refused)
    return kind(
        f"uv failed: {report}",
        "Fix the problem that uv reports above, or remove that package.",
        code="uv-failed",
    )
