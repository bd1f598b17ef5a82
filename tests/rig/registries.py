"""A registry on loopback that can take on the habits of each hosted one, and fail on request.

The protocol is from opencontainers/distribution-spec. Each habit names its source.
"""

import base64
import hashlib
import json
import re
import socket
import struct
import threading
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

LOGIN = ("admin", "p@ss of the registry")
IDENTITY_TOKEN = "refresh-token-of-az-acr-login"
BASIC = "Basic " + base64.b64encode(":".join(LOGIN).encode()).decode()


@dataclass(frozen=True)
class Habits:
    auth: str = "bearer"  # or "basic", or "refresh" for a token service that takes an identity token alone
    largest_chunk: int | None = None
    smallest_chunk: int = 0
    chunks: bool = True
    cookie: bool = False
    referrers: bool = False
    storage: bool = False  # a blob is fetched from another host, which refuses a login
    token_uses: int | None = None  # after so many requests, a token has expired
    keeps_cut_uploads: bool = False


HOSTED = {
    # ocx-sh/ocx#237: 416 for a chunk over 4 MiB
    "ghcr": Habits(largest_chunk=4 * 2**20, storage=True),
    # dotnet/sdk-container-builds#287, which quotes its docs: no chunked uploads
    "artifact-registry": Habits(chunks=False, referrers=True),
    # dotnet/sdk-container-builds#424: each part but the last has 5 MB; its login is Basic
    "ecr": Habits(auth="basic", smallest_chunk=5 * 2**20, storage=True, referrers=True),
    # goharbor/harbor, src/server/middleware/csrf/csrf.go: a request with a session needs a CSRF token
    "harbor": Habits(cookie=True, referrers=True),
    # devcontainers/cli#444 and Azure/acr, docs/AAD-OAuth.md
    "acr": Habits(auth="refresh", referrers=True, storage=True),
    # Tokens that expire during a push
    "docker-hub": Habits(token_uses=4, storage=True),
}


class Registry(ThreadingHTTPServer):
    def __init__(self, habits):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.habits, self.address = habits, f"127.0.0.1:{self.server_port}"
        self.blobs, self.manifests, self.uploads, self.tokens = {}, {}, {}, {}
        self.public = False  # anyone may pull
        self.requests = []  # each one's method, path and headers
        self.received = self.sent = 0  # bytes of blobs
        self.refusals = []  # (pattern for "METHOD path", status, headers, body), each used once
        self.cuts = []  # the next transfers of a longer blob break off after so many bytes

    def handle_error(self, request, client_address):
        """Clients hang up."""


def complaint(code, message):
    return json.dumps({"errors": [{"code": code, "message": message}]}).encode()


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, url = self.server, urlsplit(self.path)
        self.query = parse_qs(url.query)
        registry.requests.append((self.command, url.path, self.headers))
        size = int(self.headers["Content-Length"] or 0)
        upload = re.fullmatch(r".*/blobs/uploads/(.+)", url.path)
        if upload and registry.cuts and size > registry.cuts[0]:
            part = self.rfile.read(registry.cuts.pop(0))
            registry.received += len(part)
            if registry.habits.keeps_cut_uploads:
                registry.uploads[upload[1]].append(part)
            return self.connection.shutdown(socket.SHUT_RDWR)
        self.body = self.rfile.read(size)
        registry.received += size if upload else 0
        for refusal in registry.refusals:
            if re.search(refusal[0], f"{self.command} {url.path}"):
                registry.refusals.remove(refusal)
                return self.answer(*refusal[1:])
        if url.path == "/token":
            return self.token()
        if url.path.startswith("/storage/"):
            if self.headers["Authorization"]:
                return self.answer(400, body=b"Only one auth mechanism allowed")
            return self.blob(url.path.removeprefix("/storage/"))
        if registry.habits.cookie and "sid=" in self.headers.get("Cookie", "") and self.writes:
            return self.answer(403, body=complaint("FORBIDDEN", "CSRF token invalid"))
        name, kind, last = re.fullmatch(
            r"/v2/(?:(.+?)/(blobs/uploads|blobs|manifests)/(.*))?", url.path
        ).groups()
        if not self.allowed(name):
            scope = f',scope="repository:{name}:{"pull,push" if self.writes else "pull"}"' if name else ""
            bearer = f'Bearer realm="http://{registry.address}/token",service="rig"{scope}'
            challenge = 'Basic realm="rig"' if registry.habits.auth == "basic" else bearer
            return self.answer(401, {"WWW-Authenticate": challenge}, complaint("UNAUTHORIZED", "who are you"))
        if kind == "blobs" and registry.habits.storage and self.command == "GET":
            return self.answer(307, {"Location": f"http://localhost:{registry.server_port}/storage/{last}"})
        handlers = {"blobs": self.blob, "blobs/uploads": self.upload, "manifests": self.manifest}
        return handlers[kind](last) if kind else self.answer(200)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_GET

    @property
    def writes(self):
        return self.command not in ("GET", "HEAD")

    def allowed(self, name):
        registry, given = self.server, self.headers.get("Authorization", "")
        if registry.habits.auth == "basic":
            return given == BASIC
        token = registry.tokens.get(given.removeprefix("Bearer "))
        if token is None or token["uses"] == registry.habits.token_uses:
            return False
        token["uses"] += 1
        return not name or ("push" if self.writes else "pull") in token["may"].get(name, ())

    def token(self):
        registry, given = self.server, self.headers["Authorization"]
        form = parse_qs(self.body.decode()) if self.command == "POST" else self.query
        known = given == BASIC
        if registry.habits.auth == "refresh":
            known = (form.get("grant_type"), form.get("refresh_token")) == (
                ["refresh_token"],
                [IDENTITY_TOKEN],
            )
        if not known and (given or not registry.public):
            return self.answer(401, body=complaint("UNAUTHORIZED", "incorrect username or password"))
        scopes = [scope.split(":") for scope in " ".join(form.get("scope", ())).split()]
        may = {name: actions.split(",") if known else ["pull"] for _, name, actions in scopes}
        registry.tokens[token := uuid.uuid4().hex] = {"may": may, "uses": 0}
        key = "access_token" if registry.habits.auth == "refresh" else "token"
        return self.answer(200, body=json.dumps({key: token}).encode())

    def blob(self, digest):
        registry = self.server
        if digest not in registry.blobs:
            return self.answer(404, body=complaint("BLOB_UNKNOWN", "blob unknown to registry"))
        start = int(re.sub(r"\D", "", self.headers.get("Range", "0")))
        rest = registry.blobs[digest][start:]
        if self.command == "HEAD":
            return self.answer(200, body=rest)
        body = rest[: registry.cuts.pop(0)] if registry.cuts and len(rest) > registry.cuts[0] else rest
        registry.sent += len(body)
        return self.answer(206 if start else 200, {"Content-Length": len(rest)}, body)

    def upload(self, name):
        registry, habits = self.server, self.server.habits
        if self.command == "POST":
            registry.uploads[name := uuid.uuid4().hex] = []
        parts = registry.uploads[name]
        if self.command == "PATCH":
            if not habits.chunks:
                return self.answer(405, body=complaint("UNSUPPORTED", "chunked uploads are not supported"))
            too_large = habits.largest_chunk and len(self.body) > habits.largest_chunk
            if too_large or not self.headers["Content-Range"].startswith(f"{sum(map(len, parts))}-"):
                return self.answer(416, body=complaint("REQUESTED_RANGE_NOT_SATISFIABLE", "not this chunk"))
        parts += [self.body] if self.body else []
        if self.command != "PUT":
            location = f"{urlsplit(self.path).path.rpartition('/')[0]}/{name}?_state=opaque"
            headers = {"Location": location, "Range": f"0-{max(sum(map(len, parts)) - 1, 0)}"}
            return self.answer(204 if self.command == "GET" else 202, headers)
        content = b"".join(parts)
        if self.query.get("_state") != ["opaque"] or self.query["digest"] != [_digest(content)]:
            return self.answer(400, body=complaint("DIGEST_INVALID", "the digest does not match"))
        if any(len(part) < habits.smallest_chunk for part in parts[:-1]):
            return self.answer(400, body=complaint("BLOB_UPLOAD_INVALID", "a part is too small"))
        registry.blobs[_digest(content)] = content
        return self.answer(201)

    def manifest(self, reference):
        registry = self.server
        if self.command != "PUT":
            if reference not in registry.manifests:
                return self.answer(404, body=complaint("MANIFEST_UNKNOWN", "manifest unknown"))
            kind, content = registry.manifests[reference]
            return self.answer(200, {"Content-Type": kind}, content)
        document = json.loads(self.body)
        blobs = [document["config"], *document["layers"]] if "config" in document else []
        if any(blob["digest"] not in registry.blobs for blob in blobs):
            return self.answer(400, body=complaint("MANIFEST_BLOB_UNKNOWN", "blob unknown to registry"))
        for key in (reference, _digest(self.body)):
            registry.manifests[key] = self.headers["Content-Type"], self.body
        listed = registry.habits.referrers and "subject" in document
        return self.answer(201, {"OCI-Subject": document["subject"]["digest"]} if listed else {})

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        cookie = {"Set-Cookie": "sid=0123; Path=/"} if self.server.habits.cookie else {}
        for key, value in {"Content-Length": len(body), **cookie, **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def serve_registry(habits=None):
    with Registry(habits or Habits()) as registry:
        threading.Thread(target=registry.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()


class Cutter:
    """Relays TCP to a real registry, and resets a connection when the bytes that passed reach each of `cuts`."""

    def __init__(self, address):
        host, port = address.split(":")
        self._behind, self._listener = (host, int(port)), socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.passed, self.cuts, self._counting = 0, [], threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(self._behind)
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._relay, args=pair, daemon=True).start()

    def _relay(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**18):
                with self._counting:
                    self.passed += len(data)
                    cut = self.cuts and self.passed > self.cuts[0] and self.cuts.pop(0)
                if cut:
                    source.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()
