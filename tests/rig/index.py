"""A package index on loopback, and tiny wheels to put on it.

with serve(password="s3cret") as index:
    index.add(wheel("peft", "0.4.0", requires=["torch>=1.13"]))
    index.add(wheel("torch", "2.7.1+cu126", tag=LINUX), folder="cu126")
    ...  # --index-url index.url --torch-index-url index.torch_url
"""

import base64
import hashlib
import io
import re
import tarfile
import threading
import time
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from packaging.utils import canonicalize_name

USER = "reader"
LINUX = "py3-none-manylinux2014_x86_64"


class File(NamedTuple):
    project: str
    name: str
    content: bytes
    requires_python: str | None = None
    uploaded: str | None = None  # a day

    @property
    def sha256(self):
        return hashlib.sha256(self.content).hexdigest()

    def save(self, folder):
        path = Path(folder, self.name)
        path.write_bytes(self.content)
        return path


def _metadata(name, version, requires, requires_python=None):
    extras = sorted(
        {extra for line in requires for extra in re.findall(r"""extra *== *['"](.*?)['"]""", line)}
    )
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Python: {requires_python}"] if requires_python else []
    lines += [
        *(f"Provides-Extra: {each}" for each in extras),
        *(f"Requires-Dist: {each}" for each in requires),
    ]
    return "\n".join(lines) + "\n"


def wheel(
    name,
    version,
    requires=(),
    tag="py3-none-any",
    files=None,
    requires_python=None,
    description="",
    deflate=False,
):
    """`files` maps paths to text or bytes. By default there is one module, which has `__version__`."""
    project = canonicalize_name(name)
    module = project.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    members = {
        **({f"{module}/__init__.py": f"__version__ = {version!r}\n"} if files is None else files),
        f"{info}/METADATA": _metadata(name, version, requires, requires_python)
        + (description and f"\n{description}"),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*members, f"{info}/RECORD"))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in members.items():
            # With no date, so that the hash repeats.
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED if deflate else None)
    return File(project, f"{module}-{version}-{tag}.whl", buffer.getvalue(), requires_python)


def source_tree(name, version, requires=(), tag="py3-none-any", script=None):
    """A project's files by path. It has its own build backend, so building it needs no index.

    The backend runs `script` first. With one, the metadata too can be had only from the backend.
    """
    built = wheel(name, version, requires, tag)
    return {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "PKG-INFO": _metadata(name, version, requires).replace("2.2", "2.1" if script else "2.2", 1),
        "backend.py": f"import pathlib\n{script or ''}\n\n"
        "def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):\n"
        f"    pathlib.Path(wheel_directory, {built.name!r}).write_bytes({built.content!r})\n"
        f"    return {built.name!r}\n\n\nbuild_editable = build_wheel\n",
    }


def sdist(name, version, requires=(), tag="py3-none-any", script=None, files=None):
    project = canonicalize_name(name)
    stem, buffer = f"{project.replace('-', '_')}-{version}", io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in (source_tree(name, version, requires, tag, script) | (files or {})).items():
            member = tarfile.TarInfo(f"{stem}/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return File(project, f"{stem}.tar.gz", buffer.getvalue())


class Index(ThreadingHTTPServer):
    """Serves FOLDER/PROJECT/ as a project's page, FOLDER/ as one flat page, and FOLDER/FILE."""

    def __init__(self, password=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.password = password
        self.address = f"127.0.0.1:{self.server_port}"
        self.root = f"http://{USER}:{quote(password, safe='')}@" if password else "http://"
        self.root += self.address
        self.url = f"{self.root}/simple"
        self.torch_url = self.root
        self.folders = {}
        self.requests = []  # each one's method, path and Range header
        self.ranges = True
        self.cache_control = "no-store"
        self.hashes = True  # whether links state a sha256
        self.project_pages = True  # off, the variants' folders are flat, as at some mirrors
        self.prefix = ""  # such as "/TOKEN": every path must start with it
        self.fails = None  # takes a request's path and Range header, and says whether it gets a 503
        self.portal = None  # a page that answers every request
        self.portal_type = "text/html"
        self.served = {}  # by file name: other bytes to send than the page promises
        self.delays = {}  # by path: the seconds before each answer
        self.cut_after = {}  # by file name: how many bytes each answer sends before it breaks off

    def add(self, *files, folder="simple"):
        self.folders.setdefault(folder, {}).update({file.name: file for file in files})

    def downloads(self):
        """The names of the files that were asked for, in order."""
        paths = (path for method, path, _ in self.requests if method == "GET")
        return [path.rpartition("/")[2] for path in paths if path.endswith((".whl", ".tar.gz"))]

    def handle_error(self, request, client_address):
        """Clients hang up once they have read enough."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        path = unquote(urlsplit(self.path).path)  # a whole URL, when the index is used as a proxy
        index.requests.append((self.command, path, self.headers["Range"]))
        time.sleep(index.delays.get(path, 0))
        login = base64.b64encode(f"{USER}:{index.password}".encode()).decode()
        if index.password and self.headers["Authorization"] != f"Basic {login}":
            return self.answer(401, headers={"WWW-Authenticate": 'Basic realm="index"'})
        if index.fails and index.fails(path, self.headers["Range"]):
            return self.answer(503)
        if index.portal:
            return self.answer(200, index.portal, {"Content-Type": index.portal_type})
        if not path.startswith(f"{index.prefix}/"):
            return self.answer(404)
        folder, _, name = path.removeprefix(index.prefix).strip("/").partition("/")
        files = index.folders.get(folder, {})
        if name in files:
            return self.send_file(name, index.served.get(name, files[name].content))
        listed = [file for file in files.values() if name in ("", file.project)]
        if not listed or (name and folder != "simple" and not index.project_pages):
            return self.answer(404)
        page = "<!DOCTYPE html><html><body>\n" + "".join(self.link(folder, file) for file in listed)
        return self.answer(200, f"{page}</body></html>\n".encode(), {"Content-Type": "text/html"})

    do_HEAD = do_GET

    def link(self, folder, file):
        fragment = f"#sha256={file.sha256}" if self.server.hashes else ""
        python = (file.requires_python or "").replace(">", "&gt;").replace("<", "&lt;")
        attribute = f' data-requires-python="{python}"' if python else ""
        attribute += f' data-upload-time="{file.uploaded}T00:00:00Z"' if file.uploaded else ""
        return f'<a href="{self.server.prefix}/{folder}/{quote(file.name)}{fragment}"{attribute}>{file.name}</a><br>\n'

    def send_file(self, name, content):
        index, size, status = self.server, len(content), 200
        headers = {"Content-Type": "application/octet-stream"}
        headers |= {"Accept-Ranges": "bytes"} if index.ranges else {}
        if index.ranges and (wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "")):
            first, last = wanted.groups()
            start = int(first) if first else max(size - int(last), 0)
            end = min(int(last), size - 1) if first and last else size - 1
            if start >= size:
                return self.answer(416, headers={"Content-Range": f"bytes */{size}"})
            status, content = 206, content[start : end + 1]
            headers["Content-Range"] = f"bytes {start}-{end}/{size}"
        headers["Content-Length"] = len(content)
        return self.answer(status, content[: index.cut_after.get(name)], headers)

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for key, value in {
            "Content-Length": len(body),
            "Cache-Control": self.server.cache_control,
            **(headers or {}),
        }.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def serve(password=None):
    """Yields a running, empty index. With a password, its URLs hold the login."""
    with Index(password) as index:
        threading.Thread(target=index.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield index
        finally:
            index.shutdown()
