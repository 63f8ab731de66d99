"""A package index on 127.0.0.1 that pip, uv and mlpin can all use, with tiny packages built from dicts.

with LoopbackIndex() as index:
    index.add("peft", "0.14.0", {"peft/__init__.py": "import torch"}, requires=["torch>=2"], date="2024-12-06")
    index.faults += [429, "cut"]  # what happens to the next two requests
    ... index.url ...
"""

import base64
import gzip
import hashlib
import html
import io
import json
import re
import tarfile
import threading
import zipfile
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

JSON = "application/vnd.pypi.simple.v1+json"


def metadata(name, version, requires=(), python=""):
    extras = sorted({extra for line in requires for extra in re.findall(r"""extra == ["']([^"']+)""", line)})
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Python: {python}"] if python else []
    lines += [f"Provides-Extra: {extra}" for extra in extras] + [f"Requires-Dist: {line}" for line in requires]
    return "\n".join(lines) + "\n"


def wheel(name, version, files=None, *, requires=(), python="", tag="py3-none-any"):
    """The file name and bytes of an installable wheel. By default it holds one module, with `__version__`."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    members = {f"{module}/__init__.py": f"__version__ = {version!r}\n"} if files is None else dict(files)
    members[f"{info}/METADATA"] = metadata(name, version, requires, python)
    members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: {tag}\n"
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in members.items():
            archive.writestr(zipfile.ZipInfo(path), text, zipfile.ZIP_DEFLATED)
    return f"{module}-{version}-{tag}.whl", content.getvalue()


def sdist(name, version, files=None, *, requires=(), python=""):
    """The file name and bytes of an sdist. It can be built only if `files` say how."""
    top = f"{name.replace('-', '_')}-{version}"
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for path, text in {"PKG-INFO": metadata(name, version, requires, python), **(files or {})}.items():
            entry = tarfile.TarInfo(f"{top}/{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return f"{top}.tar.gz", gzip.compress(content.getvalue(), mtime=0)


@dataclass
class Hosted:
    project: str
    version: str
    content: bytes
    date: str
    python: str
    yanked: bool

    @property
    def sha256(self):
        return hashlib.sha256(self.content).hexdigest()


class Served:
    """Serves on a free port of 127.0.0.1 within a `with` block. Its handler finds it as `self.server.owner`."""

    def __init__(self, handler):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self._server.owner = self
        self.root = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class LoopbackIndex(Served):
    def __init__(self, *, credentials=None, ranges=True, json_api=True):
        """`credentials` is `user:password`. Without `json_api` only PEP 503 pages are served, which have no dates."""
        self.credentials, self.ranges, self.json_api = credentials, ranges, json_api
        self.files = {}
        self.faults = []  # one for each coming request: an HTTP status, "cut", or None to let it pass
        self.outage = None  # a fault for every request, while set
        self.requests = []  # (path, bytes sent)
        super().__init__(_Handler)
        self.url = f"{self.root}/simple/"

    def add(self, name, version, files=None, *, requires=(), python="", tag="py3-none-any", **listing):
        """Publish a wheel, or an sdist if `tag` is None; `listing` may give `date` and `yanked`. Returns its URL."""
        if tag is None:
            built = sdist(name, version, files, requires=requires, python=python)
        else:
            built = wheel(name, version, files, requires=requires, python=python, tag=tag)
        return self.add_file(name, version, *built, python=python, **listing)

    def add_file(self, name, version, filename, content, *, date="2024-01-01", python="", yanked=False):
        self.files[filename] = Hosted(re.sub(r"[-_.]+", "-", name).lower(), version, content, date, python, yanked)
        return f"{self.root}/files/{filename}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        index = self.server.owner
        fault = index.faults.pop(0) if index.faults else index.outage
        status, headers, body = (fault, {}, b"") if isinstance(fault, int) else self._answer(index)
        index.requests.append((self.path, len(body)))
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body), "Cache-Control": "no-store"}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET

    def _answer(self, index):
        if index.credentials:
            expected = "Basic " + base64.b64encode(index.credentials.encode()).decode()
            if self.headers["Authorization"] != expected:
                return 401, {"WWW-Authenticate": "Basic"}, b""
        folder, _, name = self.path.strip("/").replace("%2B", "+").partition("/")
        if folder == "files" and name in index.files:
            return self._file(index.files[name].content, index.ranges)
        files = {filename: file for filename, file in index.files.items() if file.project == name}
        if folder != "simple" or not files:
            return 404, {}, b""
        if index.json_api and JSON in self.headers.get("Accept", ""):
            return 200, {"Content-Type": JSON}, _json_page(name, files).encode()
        return 200, {"Content-Type": "text/html"}, _html_page(files).encode()

    def _file(self, content, ranges):
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not (ranges and asked):
            return 200, {"Accept-Ranges": "bytes" if ranges else "none"}, content
        first, last = asked.groups()
        start = int(first) if first else max(0, len(content) - int(last))
        part = content[start : int(last) + 1 if first and last else None]
        return 206, {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(content)}"}, part


def _json_page(name, files):
    rows = [
        {
            "filename": filename,
            "url": f"/files/{filename}",
            "hashes": {"sha256": file.sha256},
            "requires-python": file.python or None,
            "size": len(file.content),
            "upload-time": f"{file.date}T12:00:00Z",
            "yanked": file.yanked,
        }
        for filename, file in files.items()
    ]
    versions = sorted({file.version for file in files.values()})
    return json.dumps({"meta": {"api-version": "1.1"}, "name": name, "versions": versions, "files": rows})


def _html_page(files):
    links = []
    for filename, file in files.items():
        data = f' data-requires-python="{html.escape(file.python)}"' * bool(file.python)
        data += ' data-yanked=""' * file.yanked
        links.append(f'<a href="/files/{filename}#sha256={file.sha256}"{data}>{filename}</a>')
    return f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>"
