import json

import pytest

from wakeline.services.workspace.checks.parts import parts_by_group

SUITE = 'const test = require("node:test");\ntest("a", () => {});\ntest("b", () => { throw 1; });\n'


def package(**scripts):
    return json.dumps({"scripts": scripts})


@pytest.mark.parametrize(
    ("command", "scripts", "expected"),
    [
        ("CI=true npm run test", {"test": "a && b"}, ["a", "b"]),
        ("npm test -- --run", {"pretest": "lint", "test": "a"}, ["lint", "a --run"]),
        ("pnpm test", {"test": "export A=1 && a && cd x && b"}, ["export A=1 && a", "export A=1 && cd x && b"]),
        ("yarn test", {"test": "yarn one && yarn two", "one": "a && b", "two": "c"}, ["a", "b", "yarn two"]),
        ("npm test", {"test": "a && b || true"}, [None]),
        ("npm test", {"test": "npm test"}, [None]),
        ("npm audit", {"audit": "a && b"}, [None]),
        ("pushd app && npm test", {"test": "a && b"}, [None]),
        ("cd $APP && npm test", {"test": "a && b"}, [None]),
        ("bun test", {"test": "a && b"}, [None]),
    ],
)
async def test_a_package_script_comes_apart_into_its_steps(command, scripts, expected):
    async def read(path):
        return b"\xef\xbb\xbf" + package(**scripts).encode() if path == "web/package.json" else None

    (parts,) = await parts_by_group(f"(cd web && {command})", read)

    assert [part.step and part.step.text for part in parts] == expected


async def test_each_group_and_each_step_runs_whatever_the_others_gave(bench):
    script = 'node --test && echo "types of $npm_lifecycle_event$npm_config_script_shell"'
    files = {"a/x.test.js": SUITE, "b/x.test.js": SUITE, "b/package.json": package(test=script)}
    await bench.start(files, test="(cd a && node --test) && (cd b && npm test)", lint="(no-ruff) && (exit 3) && (true)")
    checks = await bench.check(bench.base)

    assert [(part.exit_code, part.within) for part in checks.test.parts] == [
        (1, None),
        (1, "cd b && npm test"),
        (0, "cd b && npm test"),
    ]
    assert checks.test.parts[2].output.endswith("\ntypes of test\n")
    assert checks.test.counts == {"passed": 2, "failed": 2, "skipped": 0}
    assert [name[:2] for name in checks.test.failing] == ["a/", "b/"]
    assert [(part.exit_code, bool(part.cannot_run)) for part in checks.lint.parts] == [(127, 1), (3, 0), (0, 0)]
    assert (checks.lint.exit_code, checks.lint.cannot_run) == (3, None)


async def test_a_test_counts_once_where_the_package_manager_runs_only_whole_scripts(bench):
    report = "echo running 1 test; echo test a ... ok"
    files = {"package.json": package(test="yarn unit && b", unit="c && d"), "yarn": f"#!/bin/sh\n{report}"}
    await bench.start(files | {"a.rs": ""}, test="(chmod +x yarn) && (export PATH=$PWD:$PATH && yarn test)")

    result = (await bench.check(bench.base)).test

    assert json.loads(await bench.log.get(result.results))["tests"] == {"a": "passed"}


async def test_steps_that_cannot_run_apart_are_named(bench):
    files = {"package.json": package(test="false && tsc"), ".npmrc": "script-shell=bash\n"}
    await bench.start(files, test="npm test")

    assert (await bench.check(bench.base)).test.unreached == ("tsc",)
