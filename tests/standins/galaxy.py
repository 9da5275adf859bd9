"""Galaxy on loopback, and git repositories of roles and collections.

The addresses and keys are those that ansible-core 2.19 reads: `g_connect`, `lookup_role_by_name`, `fetch_role_related`,
`get_collection_versions` and `get_collection_version_metadata` in lib/ansible/galaxy/api.py, `install` in
galaxy/role.py, and `install_artifact` in galaxy/collection/__init__.py. The client is the real one.
"""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def role_files(word, dependencies=(), name="role"):
    """A role that adds a line to a file of its name, in the folder that the variable `out` names."""
    task = {"ansible.builtin.shell": f"echo {word} >> {{{{ out }}}}/{name}"}
    return {"tasks/main.yml": json.dumps([task]), "meta/main.yml": json.dumps({"dependencies": list(dependencies)})}


def about(name, version, dependencies=None):
    namespace, short_name = name.split(".")
    required = {"namespace": namespace, "name": short_name, "version": version, "readme": "README.md", "authors": []}
    return required | {"dependencies": dependencies or {}}


def archive(files, top=""):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(top + name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def collection_archive(name, version, files, dependencies=None):
    listed = [{"name": path, "ftype": "file", "chksum_sha256": _sha256(text.encode())} for path, text in files.items()]
    manifest = {"collection_info": about(name, version, dependencies), "format": 1}
    return archive({"MANIFEST.json": json.dumps(manifest), "FILES.json": json.dumps({"files": listed}), **files})


def _sha256(content):
    return hashlib.sha256(content).hexdigest()


def git(folder, *arguments):
    argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-C", folder, *arguments]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files, tag=None):
    """Add a commit to a repository, which is made if need be, and put the tag on it. Gives the commit."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--message=Change")
    if tag:
        git(folder, "tag", "--force", "--annotate", "--message=Release", tag)
    return git(folder, "rev-parse", "HEAD")


class Galaxy:
    """`pages` holds each answer by its path. With a `token`, every request must have that as its password."""

    def __init__(self, url):
        self.url = url
        self.token = None
        self.requests = []
        self.pages = {root: {"available_versions": {"v1": "v1/", "v3": "v3/"}} for root in ("/api", "/api/")}

    def publish_role(self, name, version, files):
        owner, short_name = name.split(".")
        path = f"/files/{name}-{version}.tar.gz"
        self.pages[path] = archive(files, f"ansible-role-{short_name}-{version}/")
        found = {"id": name, "github_user": owner, "github_repo": f"ansible-role-{short_name}"}
        self.pages[f"/api/v1/roles/?owner__username={owner}&name={short_name}"] = {"results": [found]}
        versions = self.pages.setdefault(f"/api/v1/roles/{name}/versions/", {"results": []})
        versions["results"].append({"name": version, "download_url": self.url + path})

    def publish_collection(self, name, version, files, dependencies=None):
        namespace, short_name = name.split(".")
        path = f"/files/{namespace}-{short_name}-{version}.tar.gz"
        self.pages[path] = collection_archive(name, version, files, dependencies)
        listing = f"/api/v3/collections/{namespace}/{short_name}/versions/"
        self.pages.setdefault(listing, {"data": [], "links": {"next": None}})["data"].append({"version": version})
        self.pages[f"{listing}{version}/"] = {
            "namespace": {"name": namespace},
            "collection": {"name": short_name},
            "version": version,
            "href": f"{listing}{version}/",
            "download_url": path,
            "artifact": {"sha256": _sha256(self.pages[path])},
            "metadata": {"dependencies": dependencies or {}},
        }

    def answer(self, path, authorization):
        self.requests.append(path)
        login = base64.b64decode(authorization.removeprefix("Basic ")) if authorization.startswith("Basic ") else b""
        if self.token and login.decode().partition(":")[2] != self.token:
            return 401, {}
        page = self.pages.get(path, self.pages.get(path.partition("?")[0]))
        if page is None and path.startswith("/api/v1/roles/?"):
            return 200, {"results": []}
        return (404, {}) if page is None else (200, page)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, page = self.server.galaxy.answer(self.path, self.headers.get("Authorization", ""))
        body = page if isinstance(page, bytes) else json.dumps(page).encode()
        self.send_response(status)
        self.send_header("WWW-Authenticate", 'Basic realm="galaxy"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.galaxy = Galaxy(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.galaxy
        finally:
            server.shutdown()
