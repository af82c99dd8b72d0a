"""A stand-in for a GitHub Enterprise Server with one private repository, whose git side is `git http-backend`."""

import base64
import hashlib
import json
import os
import re
import subprocess
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count
from urllib.parse import unquote, urlencode

from tests.support.repositories import git
from tests.support.stand_ins import standing_in

TOKEN = "ghp_standIn0123456789abcdefABCDEF"
FINE_GRAINED = "github_pat_standIn0123456789_abcdefABCDEF"
BASIC, _FINE_GRAINED_BASIC = (
    base64.b64encode(f"x-access-token:{token}".encode()).decode() for token in (TOKEN, FINE_GRAINED)
)
API = "/api/v3/repos/acme/calc"
PAGE = 2
LISTS = {
    "check-runs": ("check_runs", "checks"),
    "status": ("statuses", "statuses"),
    "runs": ("workflow_runs", "actions"),
    "jobs": ("jobs", "actions"),
    "logs": (None, "actions"),
}
"""By the end of a path: the key that its list is under, and the permission that it takes."""
PERMISSIONS = {"maintain": "write", "triage": "read"}
"""The roles that the field `permission` shows as another."""
KEPT_VERSIONS = 100


def written(id, body, **more):
    return {"id": id, "body": body, "user": {"login": "reporter"}, "author_association": "NONE", **more}


def job_log(output):
    """One step for each second: a checkout, a step that is allowed to fail, the tests, and the clean-up."""
    failure = "##[error]Process completed with exit code 1."
    steps = [
        "##[group]Run actions/checkout@v4\n##[endgroup]\nSyncing repository: acme/calc",
        f"##[group]Run make optional\n##[endgroup]\nAllowed to fail.\n{failure}",
        f"##[group]Run make test\n\x1b[36;1mmake test\x1b[0m\n##[endgroup]\n{output}\n{failure}",
        "Post job cleanup.\nCleaning up orphan processes",
    ]
    stamped = (
        f"2026-03-01T10:00:0{at}.1234567Z {line}\n" for at, step in enumerate(steps) for line in step.split("\n")
    )
    return "".join(stamped)


class Storage:
    """The other host, which serves logs by signed links."""

    def __init__(self):
        self.files = {}

    def answer(self, request):
        if request.headers["Authorization"] or request.query != {"sig": "a+b="}:
            return 403, b"AuthenticationFailed"
        return (200, self.files[request.path]) if request.path in self.files else (404, b"BlobNotFound")


@contextmanager
def serving_github(folder, tls=None):
    with standing_in(Storage()) as storage, standing_in(GitHub(folder), tls) as hub:
        hub.storage = storage
        yield hub


class GitHub:
    def __init__(self, folder):
        self.folder, self.remote = folder, folder / "acme/calc.git"
        self.lists = defaultdict(list)
        """By path below the repository, such as `issues/7/comments`."""
        self.faults = []
        """Replies that the next API requests get in place of their own."""
        self.refusals = {}
        """Replies that last, by the end of a path."""
        self.loses_replies = False
        self.permissions = {TOKEN: {"actions", "checks", "statuses"}, FINE_GRAINED: {"actions", "statuses"}}
        """A fine-grained token cannot be given Checks."""
        self.expired_logs = set()
        self.roles = {"maintainer": "maintain", "triager": "triage", "reporter": "none"}
        self.versions = {}
        """Of each issue and comment by its `node_id`, oldest first. Only GraphQL tells."""
        self.counted = 0
        """The REST requests that count against the rate limit."""
        self.now = datetime(2026, 3, 1, tzinfo=UTC)
        self.step = timedelta(seconds=1)
        """How much later each action is than the last."""
        self._ids = count(1000)

    def _time(self):
        self.now += self.step
        return f"{self.now:%Y-%m-%dT%H:%M:%SZ}"

    def open_issue(self, number, title, body, **more):
        issue = written(next(self._ids), body, number=number, title=title, state="open", labels=[], **more)
        self.lists["issues"].append(self._begin_history(issue))

    def _event(self, number, event, by, **more):
        actor = by and {"login": by}
        record = {"id": next(self._ids), "event": event, "actor": actor, "created_at": self._time(), **more}
        self.lists[f"issues/{number}/events"].append(record)

    def label(self, number, name, by):
        self._event(number, "labeled", by, label={"name": name})
        self._one(f"issues/{number}")["labels"].append({"name": name})

    def unlabel(self, number, name, by):
        self._one(f"issues/{number}")["labels"].remove({"name": name})
        self._event(number, "unlabeled", by, label={"name": name})

    def rename(self, number, title):
        issue = self._one(f"issues/{number}")
        self._event(number, "renamed", "reporter", rename={"from": issue["title"], "to": title})
        issue["title"] = title

    def _begin_history(self, text):
        now = self._time()
        text.update(node_id=f"N_{text['id']}", created_at=now, updated_at=now)
        self.versions[text["node_id"]] = [{"editedAt": now, "deletedAt": None, "diff": text["body"]}]
        return text

    def _edit(self, text, body):
        text.update(body=body, updated_at=self._time())
        versions = self.versions[text["node_id"]]
        versions.append({"editedAt": text["updated_at"], "deletedAt": None, "diff": body})
        del versions[1 : 1 - KEPT_VERSIONS]

    def edit(self, number, body):
        self._edit(self._one(f"issues/{number}"), body)

    def comment(self, number, body, by="reporter"):
        comment = written(next(self._ids), body, user={"login": by})
        self.lists[f"issues/{number}/comments"].append(self._begin_history(comment))

    def edit_comment(self, number, index, body):
        self._edit(self.lists[f"issues/{number}/comments"][index], body)

    def delete_version(self, number, index, comment=None):
        text = self._one(f"issues/{number}") if comment is None else self.lists[f"issues/{number}/comments"][comment]
        self.versions[text["node_id"]][index].update(deletedAt=self._time(), diff=None)

    def review(self, number, by, state, body, *notes):
        """Anyone with a role is a `COLLABORATOR`, whether or not they may write."""
        author = {"user": {"login": by}, "author_association": "NONE" if by == "reporter" else "COLLABORATOR"}
        review = written(next(self._ids), body, state=state, **author)
        place = {"path": "NOTES.md", "line": 1, "pull_request_review_id": review["id"]}
        self.lists[f"pulls/{number}/comments"] += [written(next(self._ids), note, **place, **author) for note in notes]
        self.lists[f"pulls/{number}/reviews"].append(review)

    def run_workflow(self, commit, outputs, **more):
        """`outputs` has what each job's tests printed as they failed, or None for a job that passed."""
        run = {"id": next(self._ids), "head_sha": commit, "workflow_id": 1, "name": "CI", "event": "pull_request"}
        run |= {"path": ".github/workflows/ci.yml", "status": "completed", "conclusion": "failure"}
        branch = next((pull["head"]["ref"] for pull in self.lists["pulls"] if pull["head"]["sha"] == commit), None)
        run |= {"head_branch": branch, "head_repository": {"full_name": "acme/calc"}, **more}
        jobs = self.lists[f"actions/runs/{run['id']}/jobs"]
        for name, output in outputs.items():
            job = {"id": next(self._ids), "name": name, "conclusion": "success" if output is None else "failure"}
            self.lists[f"commits/{commit}/check-runs"].append(
                job | {"output": dict.fromkeys(("title", "summary", "text"))}
            )
            steps = [
                {"name": "Optional", "conclusion": "success", "started_at": "2026-03-01T10:00:01Z"},
                {"name": "Run the tests", "conclusion": job["conclusion"], "started_at": "2026-03-01T10:00:02Z"},
            ]
            check = f"{self.url}{API}/check-runs/{job['id']}"
            jobs.append(job | {"workflow_name": run["name"], "steps": steps, "check_run_url": check})
            self.storage.files[f"/{job['id']}.txt"] = job_log(output).encode("utf-8-sig")
        self.lists["actions/runs"].insert(0, run)
        return jobs

    def host(self, repo):
        git(repo, "clone", "--quiet", "--bare", ".", self.remote)

    def branches(self):
        return git(self.remote, "for-each-ref", "--format=%(refname:strip=2)").split()

    def answer(self, request):
        if not request.path.startswith("/api/"):
            return self._git(request)
        if refusal := next((reply for end, reply in self.refusals.items() if request.path.endswith(end)), None):
            return refusal
        if self.faults:
            return self.faults.pop(0)
        granted = self.permissions.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if granted is None:
            return 401, {"message": "Bad credentials"}
        if (request.method, request.path) == ("POST", "/api/graphql"):
            return 200, self._query(**request.json)
        if not request.path.lower().startswith(API):
            return 404, {"message": "Not Found"}
        path = request.path[len(API) :].strip("/")
        key, needed = LISTS.get(path.rpartition("/")[2], (None, None))
        if needed and needed not in granted:
            accepted = {"X-Accepted-GitHub-Permissions": f"{needed}=read"}
            return 403, {"message": "Resource not accessible by personal access token"}, accepted
        if request.method == "GET":
            return self._unless_unchanged(request, *self._read(path, key, request))
        reply = self._write(path, request)
        return (502, b"Bad gateway") if self.loses_replies else reply

    def _unless_unchanged(self, request, status, content, headers=()):
        """The ETag is of the page's content, and not of its links."""
        tag = {"ETag": f'W/"{hashlib.sha256(json.dumps(content).encode()).hexdigest()}"'} if status == 200 else {}
        if tag and request.headers["If-None-Match"] == tag["ETag"]:
            return 304, b"", tag
        self.counted += 1
        return status, content, dict(headers) | tag

    def _query(self, query, variables):
        """A text that was never edited has no versions. The others have theirs newest first, each of them whole."""
        texts = (each for listed in self.lists.values() for each in listed)
        text = next(each for each in texts if each.get("node_id") == variables["id"])
        versions = self.versions[text["node_id"]]
        edits = versions[::-1][: variables["count"]] if len(versions) > 1 else []
        fields = {
            **({"title": text["title"]} if "title" in text else {}),
            "body": text["body"] or "",
            "createdAt": text["created_at"],
            "lastEditedAt": edits[0]["editedAt"] if edits else None,
            "userContentEdits": {"nodes": edits},
        }
        return {"data": {"node": {name: value for name, value in fields.items() if name in query}}}

    def _read(self, path, key, request):
        if user := re.fullmatch(r"collaborators/([^/]+)/permission", path):
            if (role := self.roles.get(unquote(user[1]))) is None:
                return 404, {"message": f"{user[1]} is not a user"}
            return 200, {"permission": PERMISSIONS.get(role, role), "role_name": role}
        if job := re.fullmatch(r"actions/jobs/(\d+)/logs", path):
            link = {"Location": f"{self.storage.url}/{job[1]}.txt?sig=a%2Bb%3D"}
            return (410, {"message": "Gone"}) if int(job[1]) in self.expired_logs else (302, b"", link)
        if not path:
            return 200, {"default_branch": "main"}
        if re.fullmatch(r"(issues|pulls)/\d+", path):
            return (200, found) if (found := self._one(path)) else (404, {"message": "Not Found"})
        items, page = self.lists[path], int(request.query.get("page", 1))
        if head := request.query.get("head"):
            items = [pull for pull in items if f"acme:{pull['head']['ref']}" == head and pull["state"] == "open"]
        if labels := request.query.get("labels"):
            wanted, state = set(labels.lower().split(",")), request.query.get("state", "open")
            items = [each for each in items if wanted <= {label["name"].lower() for label in each["labels"]}]
            items = [each for each in items if state in ("all", each["state"])]
            items = items if request.query.get("direction") == "asc" else items[::-1]
        if commit := request.query.get("head_sha"):
            items = [run for run in items if run["head_sha"] == commit]
        onward = f'<{self.url}{request.path}?{urlencode(request.query | {"page": page + 1})}>; rel="next"'
        shown = items[(page - 1) * PAGE : page * PAGE]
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
            made["merged"] = False
            made |= {
                end: {"ref": sent[end], "sha": git(self.remote, "rev-parse", sent[end])} for end in ("head", "base")
            }
        self.lists[path].append(made)
        return 201, made

    def _one(self, path):
        kind, number = path.split("/")
        return next((each for each in self.lists[kind] if each["number"] == int(number)), None)

    def _git(self, request):
        if request.headers["Authorization"] not in (f"Basic {BASIC}", f"Basic {_FINE_GRAINED_BASIC}"):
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
        for pull in self.lists["pulls"] if request.path.endswith("git-receive-pack") else ():
            pull["head"]["sha"] = git(self.remote, "rev-parse", pull["head"]["ref"])
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), body, headers
