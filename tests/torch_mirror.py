"""A stand-in for the PyTorch index on 127.0.0.1, with its habits: 403 for what it lacks, root files on every page."""

import base64
import hashlib
from http.server import BaseHTTPRequestHandler
from urllib.parse import quote, unquote

from loopback import Served, metadata, wheel

LINUX = "cp311-cp311-linux_x86_64"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class TorchMirror(Served):
    def __init__(self, credentials=None):
        self.credentials, self.files, self.links, self.requests, self.status = credentials, {}, [], [], None
        super().__init__(_Handler)
        self.url = f"{self.root}/whl"

    def add(self, folder, name, version, *, tag=LINUX, requires=(), fragment=True, pep658=True, build="", host=""):
        """`folder` is a backend, or empty for the root. Returns the wheel's true hash."""
        module = name.replace("-", "_")
        files = {f"{module}/__init__.py": f"__version__ = {version!r}\norigin = {folder + build!r}\n"}
        filename, content = wheel(name, version, files, requires=requires, tag=tag)
        filename = filename.replace(f"-{tag}", f"{build}-{tag}")
        path = f"/whl/{folder}/{filename}".replace("//", "/")
        self.files[path] = content
        link = f'<a href="{host}{quote(path)}' + (f"#sha256={sha256(content)}" if fragment else "") + '"'
        if pep658:
            self.files[f"{path}.metadata"] = described = metadata(name, version, requires).encode()
            link += "".join(f' data-{key}-metadata="sha256={sha256(described)}"' for key in ("dist-info", "core"))
        self.links.append((folder, name, f"{link}>{filename}</a>"))
        return sha256(content)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        mirror, path = self.server.owner, unquote(self.path)
        mirror.requests.append((path, self.headers["Authorization"]))
        links = [link for folder, name, link in mirror.links if path.endswith(f"{folder}/{name}/")]
        body = mirror.files.get(path) or "<br/>".join(links).encode()
        expected = mirror.credentials and "Basic " + base64.b64encode(mirror.credentials.encode()).decode()
        refused = expected and self.headers["Authorization"] != expected
        self.send_response(mirror.status or (401 if refused else 200 if body else 403))
        self.send_header("Content-Type", "text/html" if links else "binary/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET
