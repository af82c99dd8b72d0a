import json
import sysconfig
import venv

from tests.support.repositories import make_repository

FILES = {
    ".gitignore": ".venv\n",
    "backend/pyproject.toml": "",
    "backend/price.py": "PRICE = 5\n",
    "backend/test_price.py": "import only_here, price\n\ndef test_price():\n    assert price.PRICE == 5\n",
    "frontend/package.json": json.dumps({"scripts": {"test": "node --test"}}),
    "frontend/price.js": "exports.price = 5\n",
    "frontend/price.test.js": "const assert = require('assert')\n"
    "require('node:test')('shows', () => assert.equal(require('./price').price, 5))",
}


def test_with_no_config_each_package_runs_in_its_own_environment_and_answers_for_its_fault(world):
    make_repository(world.repo, FILES)
    venv.create(world.repo / "backend/.venv", symlinks=True)
    (packages,) = world.repo.glob("backend/.venv/lib/*/site-packages")
    (packages / "only_here.py").touch()
    (packages / "pytest.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "plugins.pth").write_text("import os; os.environ['PYTEST_DISABLE_PLUGIN_AUTOLOAD'] = '1'")
    broken = {path: FILES[path].replace("5", "6") for path in ("backend/price.py", "frontend/price.js")}
    world.branch(broken, "refactor: move the price")

    result = world.cli("check", "--repo", world.repo, "--json")

    assert result.ending == (1, "failed")
    backend, frontend = sorted(result.final["evidence"]["green"]["tests"])
    assert backend == "backend/test_price.py::test_price" and frontend.startswith("frontend/") and "shows" in frontend
