"""Which copies of the project are hidden from a session at an old commit."""

import json

from tests.support.repositories import make_repository, plant
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.local.caches import find_caches
from wakeline.services.workspace.local.later_copies import LaterCopies
from wakeline.services.workspace.local.user_checkout import UserCheckout

MANIFESTS = {
    "pyproject.toml": '[project]\nname = "My.Shop"\n',
    "package.json": '\ufeff{"name": "@acme/shop", "version": "2.0.0"}',
    "tests/fixture/package.json": '{"name": "left-pad"}',
    "broken/package.json": "{",
    "Cargo.toml": '[package]\nname = "shop"\nversion = "2.0.0"\n',
    "go.mod": "module example.com/Acme/shop\n",
    "go.sum": "example.com/Acme/shop v1.0.0 h1:x\n",
    "pom.xml": '<project xmlns="x"><parent><groupId>com.acme</groupId><version>2.0-SNAPSHOT</version></parent>'
    "<artifactId>shop</artifactId></project>",
    "shop.gemspec": "",
}
PYTHON = "tools/3.12/lib/python3.12/site-packages"
DEBIAN = "tools/lib/python3/dist-packages"
HIDDEN = {
    f"{PYTHON}/shop/later.py": "x",
    f"{PYTHON}/acme/single.py": "x",
    f"{PYTHON}/acme/__pycache__/single.cpython-312.pyc": "x",
    "tools/3.12/bin/own": "x",
    "tools/3.12/src/my-shop/later.py": "x",
    f"{DEBIAN}/shop/__init__.py": "x",
    ".cache/pip/wheels/a/b/c/d/my_shop-3.0-py3-none-any.whl": "x",
    ".cache/uv/sdists-v9/pypi/my-shop/3.0/src/later.py": "x",
    "tools/lib/node_modules/@acme/shop/package.json": '{"version": "2.0.0"}',
    "repo/node_modules/.pnpm/@acme+shop@3.0.0/node_modules/@acme/shop/package.json": '{"version": "3.0.0"}',
    "repo/node_modules/.cache/babel/a.json": "x",
    ".yarn/berry/cache/@acme-shop-npm-3.0.0-abc-10.zip": "x",
    ".cargo/registry/src/index/shop-2.0.0/lib.rs": "x",
    ".cargo/registry/cache/index/shop-2.1.0.crate": "x",
    ".cargo/git/checkouts/shop-0123456789abcdef/lib.rs": "x",
    "go/pkg/mod/example.com/!acme/shop@v1.1.0/a.go": "x",
    "go/pkg/mod/example.com/!acme/shop/v2@v2.0.0/a.go": "x",
    "go/pkg/mod/cache/download/example.com/!acme/shop/@v/v1.1.0.zip": "x",
    ".m2/repository/com/acme/shop/2.0-SNAPSHOT/shop.jar": "x",
    ".gem/ruby/3.3.0/gems/shop-3.0.0/lib/shop.rb": "x",
}
SHOWN = {
    f"{PYTHON}/my_shop-3.0.dist-info/RECORD": "shop/__init__.py\nacme/single.py\n../../../bin/own\n../../../bin/go\n",
    f"{PYTHON}/my_shop-3.0.dist-info/entry_points.txt": "[console_scripts]\ngo = shop:main\n",
    f"{PYTHON}/acme/of_another.py": "x",
    "tools/3.12/bin/go": "x",
    f"{DEBIAN}/My.Shop-3.0.egg-info/top_level.txt": "shop\n",
    ".cache/pip/wheels/a/b/c/d/my_shop_extra-3.0-py3-none-any.whl": "x",
    "repo/node_modules/runner/node_modules/@acme/shop/package.json": '{"version": "1.9.0"}',
    "repo/node_modules/left-pad/package.json": "{}",
    ".cargo/registry/src/index/shop-1.0.0/lib.rs": "x",
    ".cargo/registry/src/index/shop-macros-3.0.0/lib.rs": "x",
    "go/pkg/mod/example.com/!acme/shop@v1.0.0/a.go": "x",
    "go/pkg/mod/cache/download/example.com/!acme/shop/@v/v1.0.0.zip": "x",
    ".m2/repository/com/acme/shop/1.9/shop.jar": "x",
    ".gem/ruby/3.3.0/gems/shop-extra-3.0.0/lib/extra.rb": "x",
}


def test_the_projects_own_packages_are_hidden_but_for_releases_older_than_the_base(tmp_path):
    repo = make_repository(tmp_path / "repo", MANIFESTS)
    plant(tmp_path, HIDDEN | SHOWN)
    (repo / "node_modules/@acme").mkdir()
    (repo / "node_modules/@acme/shop").symlink_to(repo)
    clone = Clone(tmp_path / "cache", inspect_repository(repo, None))
    clone.prepare()

    folders, caches = [tmp_path / "tools", repo / "node_modules"], find_caches({"HOME": str(tmp_path)})
    hidden = LaterCopies(UserCheckout.of(clone), folders, caches, []).hidden

    files = [*HIDDEN, *SHOWN, "repo/package.json"]
    assert [path for path in files if any(map((tmp_path / path).is_relative_to, hidden))] == list(HIDDEN)


async def test_a_node_build_and_an_installed_copy_are_made_from_the_base(bench):
    manifest = {"name": "shop", "main": "dist/index.js", "scripts": {"build": "mkdir dist && cp index.js dist"}}
    files = {"lib/package.json": json.dumps(manifest), "lib/index.js": "module.exports = 'old'"}
    files |= {"package.json": '{"dependencies": {"shop": "*"}}', ".gitignore": "dist\nnode_modules\n"}
    make_repository(bench.repo, files)
    later = {"dist/index.js": "module.exports = 'new'", "dist/more.js": "'new'", "package.json": json.dumps(manifest)}
    plant(bench.repo / "lib", later)
    plant(bench.repo / "node_modules/shop", later)
    bench.hidden_future = True
    await bench.start()

    said = await bench.bash("""grep -rl "'new'" .; node -p 'require("shop") + require("./lib")'""")

    assert (said.output.strip(), said.snapshot) == ("oldold\n[Exit code 0]", None)


async def test_the_copy_that_a_tool_loads_is_built_though_the_user_never_built_the_package(bench):
    manifest = {"name": "shop", "main": "dist/cjs/index.js", "scripts": {"build": "mkdir -p dist && cp -r cjs dist"}}
    files = {"package.json": json.dumps(manifest), "cjs/index.js": "module.exports = 'old'"}
    make_repository(bench.repo, files | {".gitignore": "dist/\nnode_modules\n"})
    later = {"shop/dist/cjs/index.js": "module.exports = 'new'", "shop/package.json": json.dumps(manifest)}
    plant(bench.repo / "node_modules", later | {"runner/index.js": "module.exports = require('shop')"})
    bench.hidden_future = True
    await bench.start()

    said = await bench.bash("""node -p 'require("runner")'""")

    assert (said.output.strip(), said.snapshot) == ("old\n[Exit code 0]", None)
