"""A stand-in for a GitHub Enterprise Server with one private repository, whose git side is `git http-backend`."""

import base64
import os
import re
import subprocess
from collections import defaultdict
from urllib.parse import urlencode

from tests.support.repositories import git

TOKEN = "ghp_standIn0123456789abcdefABCDEF"
BASIC = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
API = "/api/v3/repos/acme/calc"
PAGE = 2


def written(id, body, **more):
    return {"id": id, "body": body, "user": {"login": "reporter"}, "author_association": "NONE", **more}


class GitHub:
    def __init__(self, folder):
        self.folder, self.remote = folder, folder / "acme/calc.git"
        self.lists = defaultdict(list)
        """By path below the repository, such as `issues/7/comments`."""
        self.faults = []
        """Replies that the next API requests get in place of their own."""
        self.loses_replies = False

    def host(self, repo):
        git(repo, "clone", "--quiet", "--bare", ".", self.remote)

    def branches(self):
        return git(self.remote, "for-each-ref", "--format=%(refname:strip=2)").split()

    def answer(self, request):
        if not request.path.startswith("/api/"):
            return self._git(request)
        if self.faults:
            return self.faults.pop(0)
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        if not request.path.startswith(API):
            return 404, {"message": "Not Found"}
        path = request.path.removeprefix(API).strip("/")
        if request.method == "GET":
            return self._read(path, request)
        reply = self._write(path, request)
        return (502, b"Bad gateway") if self.loses_replies else reply

    def _read(self, path, request):
        if not path:
            return 200, {"default_branch": "main"}
        if re.fullmatch(r"(issues|pulls)/\d+", path):
            return (200, found) if (found := self._one(path)) else (404, {"message": "Not Found"})
        items, page = self.lists[path], int(request.query.get("page", 1))
        if head := request.query.get("head"):
            items = [pull for pull in items if f"acme:{pull['head']['ref']}" == head and pull["state"] == "open"]
        onward = f'<{self.url}{request.path}?{urlencode(request.query | {"page": page + 1})}>; rel="next"'
        shown = items[(page - 1) * PAGE : page * PAGE]
        key = {"check-runs": "check_runs", "status": "statuses"}.get(path.rpartition("/")[2])
        return 200, {key: shown} if key else shown, {"Link": onward} if len(items) > page * PAGE else {}

    def _write(self, path, request):
        sent = request.json
        if len(sent["body"]) > 65_536 or len(sent.get("title", "")) > 256:
            return 422, {"message": "Validation Failed", "errors": [{"message": "too long"}]}
        if request.method == "PATCH":
            self._one(path).update(sent)
            return 200, self._one(path)
        number = 100 + len(self.lists["issues"]) + len(self.lists["pulls"])
        made = {**sent, "number": number, "state": "open", "html_url": f"{self.url}/acme/calc/{path}/{number}"}
        if path == "pulls":
            is_taken = any(pull["head"]["ref"] == sent["head"] for pull in self.lists[path])
            if is_taken or not {sent["head"], sent["base"]} <= set(self.branches()):
                return 422, {"message": "Validation Failed", "errors": [{"field": "head", "code": "invalid"}]}
            made |= {
                end: {"ref": sent[end], "sha": git(self.remote, "rev-parse", sent[end])} for end in ("head", "base")
            }
        self.lists[path].append(made)
        return 201, made

    def _one(self, path):
        kind, number = path.split("/")
        return next((each for each in self.lists[kind] if each["number"] == int(number)), None)

    def _git(self, request):
        if request.headers["Authorization"] != f"Basic {BASIC}":
            return 401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'}
        environ = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "token",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path.replace("/calc/", "/calc.git/"),
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        }
        done = subprocess.run(["git", "http-backend"], env=environ, input=request.body, capture_output=True, check=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), body, headers
