"""A Hugging Face Hub on loopback: paged listings, and large files behind a redirect to a CDN on another origin."""

import hashlib
import json
import re
from urllib.parse import parse_qs, quote, unquote, urlsplit

from tests.support.files import KIB, sha256
from tests.support.origin import Answer, Origin, redirect, serve

LARGE = 64 * KIB
_PAGE = 3
EXPIRED = "hf_expired"


def _git_id(data):
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


def _error(status, code):
    return Answer(status, headers={"X-Error-Code": code})


class Hub:
    """Give `url` as HF_ENDPOINT. A repository is `owner/name` or `datasets/owner/name`."""

    def __init__(self):
        self.revisions = {}  # commits, by repository and then by branch
        self.commits = {}  # files, by commit
        self.private, self.gated = {}, {}  # the token that opens each such repository
        self.stored = {}  # the CDN's contents, by SHA-256
        self.api, self.cdn = Origin(self.answer), Origin(self.answer_as_cdn)
        self.url = self.api.url

    def close(self):
        self.api.close()
        self.cdn.close()

    def commit(self, repository, files, branch="main"):
        commit = _git_id(repr((repository, [(path, sha256(data)) for path, data in files.items()])).encode())
        self.commits[commit] = files
        self.revisions.setdefault(repository, {}).update({branch: commit, commit: commit})
        self.stored.update({sha256(data): data for data in files.values()})
        return commit

    def answer_as_cdn(self, request):
        if request.headers["Authorization"]:
            return Answer(400)
        if parse_qs(request.query).get("range") not in (None, [request.headers["Range"]]):
            return Answer(403)  # the signature covers the range that /resolve/ saw
        return serve(request, self.stored[request.path[1:]], etag=f'"{"c" * 64}"')  # looks like a SHA-256, and is none

    def answer(self, request):
        path = urlsplit(request.target).path
        api = re.fullmatch(r"/api/(?:models/)?(.+?)/(revision|tree|paths-info)/([^/]+)/?(.*)", path)
        match = api or re.fullmatch(r"/(.+?)/(resolve)/([^/]+)/(.+)", path)
        if not match:
            return Answer(404)
        repository, action, revision, inside = map(unquote, match.groups())
        token = (request.headers["Authorization"] or "").removeprefix("Bearer ")
        if token == EXPIRED:
            return Answer(401, headers={"X-Error-Message": 'User Access Token "laptop" is expired'})
        if repository not in self.revisions or self.private.get(repository, token) != token:
            return _error(404, "RepoNotFound") if token else Answer(401)
        if not (commit := self.revisions[repository].get(revision)):
            return _error(404, "RevisionNotFound")
        admitted = self.gated.get(repository, token) == token
        if action == "revision":
            about = {"id": repository, "sha": commit, "lastModified": "2025-01-02T03:04:05.000Z"}
            return Answer(body=json.dumps(about).encode())
        if action == "tree":
            return self._tree(request, self.commits[commit], inside, admitted)
        if action == "paths-info":
            paths = parse_qs(request.body.decode())["paths"]
            found = [item for item in self._items(self.commits[commit], admitted) if item["path"] in paths]
            return Answer(body=json.dumps(found).encode())
        return self._file(request, commit, inside) if admitted else _error(403 if token else 401, "GatedRepo")

    def _items(self, files, admitted):
        items = {}
        for path, data in files.items():
            for slash in re.finditer("/", path):
                items[path[: slash.start()]] = {"type": "directory", "oid": "0" * 40, "size": 0}
            items[path] = {"type": "file", "oid": _git_id(data), "size": len(data)}
            if len(data) >= LARGE:
                large = {"oid": sha256(data) if admitted else "*" * 64, "size": len(data), "pointerSize": 130}
                items[path].update(oid=_git_id(sha256(data).encode()), lfs=large)
        return [{**item, "path": path} for path, item in items.items()]

    def _tree(self, request, files, folder, admitted):
        listed = [item for item in self._items(files, admitted) if not folder or item["path"].startswith(folder + "/")]
        if not listed:
            return _error(404, "EntryNotFound")
        start = int(parse_qs(request.query).get("cursor", [0])[0])
        following = f"{self.url}{urlsplit(request.target).path}?recursive=true&cursor={start + _PAGE}"
        link = {"Link": f'<{following}>; rel="next"'} if start + _PAGE < len(listed) else {}
        return Answer(body=json.dumps(listed[start : start + _PAGE]).encode(), headers=link)

    def _file(self, request, commit, path):
        data = self.commits[commit].get(path)
        if data is None:
            return _error(404, "EntryNotFound")
        if len(data) >= LARGE:
            about = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{sha256(data)}"', "X-Linked-Size": len(data)}
            bound = f"&range={quote(request.headers['Range'])}" if request.headers["Range"] else ""
            return redirect(f"{self.cdn.url}/{sha256(data)}?Signature=a%2Fb~c{bound}", **about)
        if "cached" not in request.query:  # the Hub sends small files on to a path of its own
            return redirect(f"{quote(request.path)}?cached", 307)
        return serve(request, data, f'"{_git_id(data)}"', X_Repo_Commit=commit)
