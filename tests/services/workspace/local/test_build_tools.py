"""The user's settings for finding packages reach a sandbox, and their credentials do not."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.repositories import make_repository, plant
from wakeline.services.workspace.local.build_tools import find_settings
from wakeline.services.workspace.local.user_checkout import UserCheckout

PROJECT = {"Gemfile": 'gem "a" if ENV["MODE"] == "pure" || ENV["OTHER"]', "Cargo.toml": "", "pom.xml": ""}
PROJECT |= {"build.gradle": "", "go.mod": "", "a.go": ""}
MARKERS = (".cargo-checksum.json", "a.pom", "a.jar", "a.go", "go.mod", "@v/list", "specifications/a")
PACKAGES = {f"packages/{folder}/{name}": "" for folder in ("src", "ruby") for name in MARKERS}
CARGO = '[source.a]\ndirectory = "{home}/packages"\n[registry]\ntoken = "private"\n[env]\nA = "private"'
MAVEN = "<settings><servers>private</servers><localRepository>${{user.home}}/packages</localRepository></settings>"
GRADLE = "allprojects {{ repositories {{ maven {{ url 'file://{home}/packages'\n"
GRADLE += "credentials {{ password 'private' }} }} }} }}"
LOCAL = "work/repo/Gemfile.local"
MOVED = "-Dmaven.repo.local={home}/packages -Ddb.pw=private"


def collect(home, files, environ=None, tracked=()):
    plant(home, PACKAGES | {f"work/repo/{path}": text for path, text in PROJECT.items()})
    plant(home, {path: text.format(home=home) for path, text in files.items()})
    root = home / "work/repo"
    user = SimpleNamespace(records=lambda *_: [each.name for each in root.iterdir()])
    given = {name: value.format(home=home) for name, value in (environ or {}).items()}
    return find_settings(
        UserCheckout(SimpleNamespace(user=user), root, [*PROJECT, *tracked]), {"HOME": str(home), **given}
    )


def generated_text(settings):
    return str([settings.variables, settings.in_checkout, settings.in_home, settings.elsewhere])


@pytest.mark.parametrize(
    ("files", "environ", "kept", "folder"),
    [
        ({".bundle/config": '\ufeffBUNDLE_PATH: "~/packages"\r\nBUNDLE_A__B: "private"'}, {}, "~/packages", "ruby"),
        ({}, {"BUNDLE_PATH": "{home}/packages", "MODE": "pure", "OTHER": "private"}, "'MODE': 'pure'", "ruby"),
        ({"work/repo/Own": "gem 'b'\nKEY = 'private'"}, {"BUNDLE_GEMFILE": "Own"}, "gem 'b'", None),
        ({".bundle/config": 'BUNDLE_PATH: "~/a@b/../packages" # private'}, {}, "a@b", "ruby"),
        ({LOCAL: "gem 'b' # private\nif a; ENV['K'] = 'private'; end"}, {}, "if a; nil; end", None),
        ({LOCAL: "v = '7.1'\n%w[a].each do |g|\ngem g, v\nend"}, {}, r"'7.1'\n%w[a].each do |g|\ngem g, v", None),
        ({".cargo/config.toml": CARGO}, {}, "[source.a]", ""),
        ({}, {"MAVEN_OPTS": f"-Da=O'Neil -Db=#1 {MOVED}"}, "repo.local", ""),
        ({".m2/settings.xml": MAVEN.replace("/packages", "/my jars")}, {}, "set -- ", None),
        ({".gradle/init.gradle": f"def pw = 'private'\nif (pw) {GRADLE}"}, {}, "uri(", ""),
        ({".gradle/init.gradle": "def u = 'https://a.example'\nmaven {{ url \"$u/b\" }}"}, {}, "$u/b", None),
        ({".gradle/gradle.properties": "org.gradle.jvmargs=-Da=private \\\r\n  -Xmx2g"}, {}, "=-Xmx2g", None),
        ({"work/.cargo/config": CARGO}, {}, "[source.a]", ""),
        ({"work/repo/.cargo/config.toml": CARGO}, {}, "[source.a]", ""),
        ({}, {"MAVEN_OPTS": MOVED}, "repo.local", ""),
        ({".mavenrc": f'export MAVEN_OPTS="$MAVEN_OPTS {MOVED}"\nKEY=private'}, {}, "repo.local", ""),
        ({"work/repo/.mvn/maven.config": f"-o\n{MOVED}"}, {}, "-o", ""),
        ({".m2/settings.xml": MAVEN}, {}, "repo.local", ""),
        ({"own.xml": MAVEN}, {"MAVEN_ARGS": "-s {home}/own.xml"}, "<localRepository>", ""),
        ({".gradle/init.d/a.gradle": GRADLE}, {}, "url 'file:", ""),
        ({".gradle/init.gradle": GRADLE + "\next.key = 'private'"}, {}, "uri(", ""),
        ({".gradle/gradle.properties": "key=private\nlib.version=1.2"}, {}, "lib.version=1.2", None),
        ({".config/go/env": "GO111MODULE=off\nGOPATH={home}/packages"}, {}, "GO111MODULE=off", "src"),
        ({}, {"GOPROXY": "file://{home}/packages", "GOFLAGS": "-mod=mod -ldflags=-X=a=private"}, "-mod=mod", ""),
        ({"work/repo/go.work": "use (\n.\n../../packages // private\n)"}, {}, "../../packages", ""),
    ],
)
def test_a_setting_reaches_the_sandbox_with_its_packages_and_no_credential(tmp_path, files, environ, kept, folder):
    settings = collect(tmp_path, files, environ)

    assert kept in generated_text(settings) and "private" not in generated_text(settings)
    assert settings.folders | settings.stores == (set() if folder is None else {tmp_path / "packages" / folder})


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".cargo/config.toml", CARGO),
        (".mvn/maven.config", MOVED),
        (".mvn/maven.config", "-s {home}/own.xml"),
        (".bundle/config", 'BUNDLE_PATH: "~/packages"\nBUNDLE_GEMFILE: "~/own.xml"'),
        ("go.work", "use ../../packages"),
    ],
)
def test_a_tracked_file_gets_nothing_of_the_home_folder_shown(tmp_path, path, text):
    settings = collect(tmp_path, {f"work/repo/{path}": text, "own.xml": MAVEN}, tracked=[path])

    assert not (settings.folders or settings.stores or settings.in_home or settings.in_checkout)


@pytest.mark.parametrize(("named", "shown"), [("vendor/crates", {"vendor/crates"}), ("clients", set())])
def test_a_tracked_file_gets_only_a_usual_folder_of_packages_shown(tmp_path, named, shown):
    config = ".cargo/config.toml"
    files = {f"work/repo/{config}": f'paths = ["{named}"]', f"work/repo/{named}/a/Cargo.toml": ""}
    assert collect(tmp_path, files, tracked=[config]).dependencies == shown


def test_a_setting_that_names_an_impossible_path_fails_nothing(tmp_path):
    files = {".cargo/config.toml": 'paths = ["a\\u0000"]', ".config/go/env": "GOWORK=/a\0"}
    plant(tmp_path, {".m2/a": ""})
    (tmp_path / ".m2/repository").symlink_to("repository")

    settings = collect(tmp_path, files | {".mavenrc": f"JAVA_HOME=/{'a' * 5000}"}, {"MODE": "pure"})

    assert settings.variables == {"MODE": "pure"}


@pytest.mark.parametrize("named", ["link", "{home}", "{home}/documents"])
def test_no_tracked_link_home_folder_or_folder_without_packages_is_shown(tmp_path, named):
    plant(tmp_path, {"documents/a": "", "work/repo/a": ""})
    (tmp_path / "work/repo/link").symlink_to(tmp_path / "packages")

    settings = collect(tmp_path, {}, {"MAVEN_OPTS": f"-Dmaven.repo.local={named}"}, tracked=["link"])

    assert not (settings.stores or settings.dependencies)


async def test_a_sandbox_has_the_settings_and_the_folders_that_they_name(bench, tmp_path):
    home, store = tmp_path / "user", tmp_path / "store"
    bench.environ = {"HOME": str(home), "PATH": bench.environ["PATH"], "MAVEN_OPTS": f"-Dmaven.repo.local={store}"}
    repo = make_repository(bench.repo, {"Cargo.toml": "", "pom.xml": "", ".gitignore": ".mvn"})
    plant(home, {".cargo/config.toml": CARGO.format(home=home), "packages/.env": "private"})
    plant(home, {"packages/a/.cargo-checksum.json": "", "packages/a/test.p12": "crate\n"})
    plant(store, {"a.pom": "pom\n"})
    plant(repo, {".mvn/maven.config": "-o -Dkey=private"})
    await bench.start()

    read = "cat ~/packages/{.env,a/*} /.cargo/config.toml .mvn/* ${MAVEN_OPTS#*=}/a.pom"
    seen = (await bench.bash(f"{read} && touch {store}/new && git status --short")).output

    assert seen == f'crate\n[source.a]\ndirectory = "{home}/packages"\n-o\npom\n[Exit code 0]'
    assert not Path(store, "new").exists()
