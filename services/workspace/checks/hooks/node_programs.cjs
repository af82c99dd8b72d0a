// Which test runner a program is, by the package that its file belongs to.
"use strict";
const fs = require("fs");
const path = require("path");

const WITHOUT_A_REPORT = ["ava", "tap", "tape", "uvu", "jasmine", "karma", "qunit", "playwright", "@playwright/test"];
const RUNNERS = new Map([...["jest", "vitest", "mocha", ...WITHOUT_A_REPORT].map((name) => [name, name]), ["jest-cli", "jest"]]);
// Their `test` script hands its arguments to Jest. Their other files build and serve.
const JEST_WRAPPERS = ["react-scripts", "craco", "@craco/craco"];
const OF_A_WORKER = ["JEST_WORKER_ID", "VITEST", "VITEST_WORKER_ID", "VITEST_POOL_ID", "MOCHA_WORKER_ID"];
const INSTALLED = /^.*\/node_modules\/((?:@[^/]+\/)?[^/]+)(?=\/)/;

function attempt(action, otherwise) {
  try {
    return action();
  } catch {
    return otherwise;
  }
}

const manifestOf = (folder) => attempt(() => JSON.parse(fs.readFileSync(path.join(folder, "package.json"), "utf8"))) || {};

function packageOf(program) {
  const installed = INSTALLED.exec(program);
  // The folder's name may be an alias, but it is all that there is of a package in one of Yarn's archives.
  if (installed) return { root: installed[0], name: manifestOf(installed[0]).name || installed[1] };
  // A linked runner, or a runner's own repository, has scripts that are not the runner.
  for (const root of [path.dirname(program), path.dirname(path.dirname(program))]) {
    const { name, bin } = manifestOf(root);
    const programs = typeof bin === "string" ? [bin] : Object.values(bin || {});
    if (programs.some((each) => path.join(root, String(each)) === program)) return { root, name };
  }
  return {};
}

function runnerOf(program) {
  const { root, name } = program ? packageOf(program) : {};
  if (JEST_WRAPPERS.includes(name) && /\/scripts\/test(\.js)?$/.test(program)) return { root, name: "jest" };
  return RUNNERS.has(name) ? { root, name: RUNNERS.get(name) } : undefined;
}

const hasWorkerVariable = () => OF_A_WORKER.some((name) => name in process.env);

// A project's script may set a worker's variable itself, so the variable counts only in a process that was forked.
function isAWorker(program, runner) {
  const isForked = Boolean(process.send);
  return (isForked && hasWorkerVariable()) || Boolean(runner && /worker|child/i.test(program.slice(runner.root.length)));
}

module.exports = { attempt, hasWorkerVariable, isAWorker, runnerOf };
