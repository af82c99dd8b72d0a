"""Which runner a file of Node's starts."""

import json
import subprocess
from pathlib import Path

from tests.support.repositories import plant
from wakeline.services.workspace.checks import hooks

PROGRAMS = {
    "node_modules/vitest/vitest.mjs": "vitest",
    "node_modules/vitest/dist/cli-wrapper.js": "vitest",
    "node_modules/.pnpm/vitest@1.6.1/node_modules/vitest/dist/cli.js": "vitest",
    "node_modules/vitest/dist/workers/forks.js": "worker",
    "node_modules/vitest/node_modules/vite/bin/vite.js": None,
    "node_modules/mocha/bin/_mocha": "mocha",
    "node_modules/mocha/lib/nodejs/worker.js": "worker",
    "node_modules/jest-cli/bin/jest.js": "jest",
    ".yarn/cache/jest-npm-29.7.0-d8dd095b81.zip/node_modules/jest/bin/jest.js": "jest",
    "node_modules/an-alias/bin/jest.js": "jest",
    "node_modules/jest-worker/build/workers/processChild.js": None,
    "node_modules/react-scripts/scripts/test.js": "jest",
    "node_modules/react-scripts/scripts/build.js": None,
    "node_modules/@playwright/test/cli.js": "@playwright/test",
    "linked/bin/mocha.js": "mocha",
    "linked/scripts/build.js": None,
}
MANIFESTS = {"node_modules/an-alias": {"name": "jest"}, "linked": {"name": "mocha", "bin": {"mocha": "./bin/mocha.js"}}}
ASK = """const { isAWorker, runnerOf } = require(process.argv[1]);
const kind = (file, runner = runnerOf(file)) => (isAWorker(file, runner) ? "worker" : runner?.name);
console.log(JSON.stringify(process.argv.slice(2).map((file) => kind(file))));"""


def test_a_runner_is_known_by_the_package_of_its_file(tmp_path):
    plant(tmp_path, {f"{folder}/package.json": json.dumps(manifest) for folder, manifest in MANIFESTS.items()})
    module = Path(hooks.__file__).with_name("node_programs.cjs")

    printed = subprocess.check_output(["node", "-e", ASK, module, *(tmp_path / each for each in PROGRAMS)])

    assert dict(zip(PROGRAMS, json.loads(printed), strict=True)) == PROGRAMS
