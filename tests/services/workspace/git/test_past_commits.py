import pytest

from tests.support.repositories import git, make_repository, plant
from wakeline.contracts.base import Refused
from wakeline.contracts.evaluation import DescribeCommit, ReadHistory
from wakeline.services.kit.paths import DEFAULT_CLASSIFIER, PathClassifier
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.new_names import answer_lines, describe_commit, new_names
from wakeline.services.workspace.git.past_commits import read_history, unfit


def commit(repo, message, *paths):
    plant(repo, dict.fromkeys(paths, f"# {message}\n"))
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--allow-empty", "--message", message)


def history(folder, candidates=10):
    repository = inspect_repository(folder, None)
    return read_history(ReadHistory(worker="w", repository=repository, test_paths=(), candidates=candidates)).commits


def told(commits):
    return [(each.subject, getattr(each, "cause", None)) for each in commits]


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = make_repository(tmp_path_factory.mktemp("history"), {"a.py": "", "test_a.py": ""})
    commit(repo, "fix: one", "lib/b.py", "lib/test_b.py")
    git(repo, "checkout", "--quiet", "-b", "side")
    commit(repo, "Mend a", "a.py")
    commit(repo, "Test a", "test_a.py")
    git(repo, "checkout", "--quiet", "main")
    commit(repo, ":memo: Describe", "README.md", ":odd\nname.md")
    git(repo, "merge", "--quiet", "--no-ff", "side", "--message", "Merge pull request #4 from x/side\n\nA is right now")
    commit(repo, "Nothing")
    return repo


def test_a_merge_is_one_candidate_and_the_others_say_why_they_are_none(repo):
    assert told(history(repo)) == [
        ("Nothing", "no_code"),
        ("Merge pull request #4 from x/side", None),
        (":memo: Describe", "no_code"),
        ("fix: one", None),
        ("Start", "root"),
    ]


def test_it_reads_no_further_than_it_needs(repo):
    assert len(history(repo, candidates=1)) == 2


def test_a_folder_has_only_its_own_commits(repo):
    assert told(history(repo / "lib")) == [("fix: one", None)]


def test_a_shallow_clone_says_where_it_ends(repo, tmp_path):
    git(tmp_path, "clone", "--quiet", "--depth", 2, f"file://{repo}", "clone")
    assert [cause for _, cause in told(history(tmp_path / "clone"))] == ["no_code", "shallow"]


def test_a_repository_with_no_commits_is_refused(tmp_path):
    with pytest.raises(Refused, match="no commits"):
        history(make_repository(tmp_path, {}))


def test_a_merge_is_described_by_what_it_merged(repo):
    repository, merge = inspect_repository(repo, None), history(repo)[1]
    account = describe_commit(DescribeCommit(worker="w", repository=repository, test_paths=(), commit=merge))
    assert account.message == "A is right now\n\nMend a\n\nTest a"


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["a.py", "tests/test_a.py"], None),
        (["page.html", "qa/page.py"], None),
        (["src/lib.rs"], None),
        (["a.py", "README.md"], "no_tests"),
        (["tests/test_a.py", "tox.ini", ".github/workflows/ci.yml", "docs/a.md"], "no_code"),
        (["test_a.py", *(f"m{number}.py" for number in range(50))], "too_large"),
    ],
)
def test_paths_rule_a_commit_out(paths, cause):
    assert unfit(paths, PathClassifier(("qa/**",))) == cause


CART = """\
LIMIT = 17
SECRET = 3
class Cart(Base):
    def __init__(self, owner):
        self.owner = owner
    def total(self,
              tax: float = 0) -> int:  # the answer
        # the answer
        return _answer()
def _answer(): return 1
"""
RUST = "pub fn half(n: u8) -> u8 { n / 2 }\n#[test]\nfn halves() { assert_eq!(half(2), 1); }\n"


@pytest.mark.parametrize(
    ("before", "after", "signatures"),
    [
        (
            {},
            {"cart.py": CART, "test_cart.py": "assert Cart('me').total() < LIMIT"},
            ["LIMIT", "class Cart(Base):", "def __init__(self, owner):", "def total(self, tax: float = 0) -> int:"],
        ),
        (
            {"a.py": "def f(x): pass\ndef g(x): pass\n"},
            {"a.py": "def f(x, strict=False): pass\ndef g(x, inner=1): pass\n", "test_a.py": "f(g(1), strict=True)"},
            ["def f(x, strict=False):"],
        ),
        ({"test_a.py": "get()\n"}, {"a.py": "def get(): pass", "test_a.py": "get()\r\nother()\r\n"}, []),
        (
            {"a.py": "f.clear = g"},
            {"a.py": "class Inner:\n def clear(self): self.lock = 1", "test_a.py": "f.clear(); f.lock"},
            [".lock"],
        ),
        ({}, {"a.ts": "export const up = (s: string) => answer(s)", "a.test.ts": "up('')"}, ["up = (s: string) =>"]),
        ({}, {"a.go": "package a\nfunc (c *C) N() int { return 1 }", "a_test.go": "c.N()"}, ["func (c *C) N() int"]),
        ({}, {"src/lib.rs": RUST}, ["pub fn half(n: u8) -> u8"]),
    ],
)
def test_only_names_that_the_new_tests_use_are_given_and_never_a_body(before, after, signatures):
    assert [each.signature for each in new_names(before, after, DEFAULT_CLASSIFIER)] == signatures


def test_the_answer_is_the_new_code_without_prose_or_tests():
    old = "def f(xs):\n    first = xs[0]\n"
    new = 'def f(xs):\r\n  """\r\n  Allow empty lists (at last)\r\n  """\r\n  if len(xs) > 0:\r\n    first = xs[0]\r\n'
    after = {"a.py": new, "test_a.py": "assert f([]) is None", "NEWS.md": "f([]) gives None"}
    assert answer_lines({"a.py": old}, after, DEFAULT_CLASSIFIER) == ["if len(xs) > 0"]
