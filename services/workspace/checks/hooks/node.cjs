// Node loads this before any program that the test command starts, so it meets the runner behind any script.
"use strict";
const childProcess = require("child_process");
const fs = require("fs");
const path = require("path");

const MOCHA = /\/mocha\/(bin\/_?mocha|lib\/cli\/cli)(\.[cm]?js)?$/;
const JEST = /\/(jest(-cli)?\/bin\/jest|(react-scripts|craco\/dist|craco)\/scripts\/test)\.js$/;
const VITEST = /\/vitest\/vitest\.mjs$/;
const WITHOUT_A_REPORT = /\/node_modules\/(ava|tap|tape|uvu|jasmine|karma|qunit|@?playwright)\//;
const RUNS_NO_TESTS = /^--(showConfig|listTests|version|help|clearCache|init)\b/;

const literal = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
const anyOf = (texts) => `(?:${[...new Set(texts)].map(literal).join("|")})`;
const has = (option, given = process.argv) => given.some((argument) => option.test(argument));
const chosen = fs
  .readFileSync(path.join(__dirname, "chosen.txt"), "utf8")
  .split("\0")
  .slice(0, -1)
  .map((name) => name.split(" > "));
const titles = anyOf(chosen.map((parts) => parts[parts.length - 1]));
const files = chosen.filter((parts) => parts.length > 1).map((parts) => path.basename(parts[0]));

function forgetUs() {
  const ours = `(?:--require "|-r)?${literal(__dirname)}/[\\w./-]*"?`;
  for (const [name, value] of Object.entries(process.env)) {
    if (!value.includes(__dirname)) continue;
    process.env[name] = value.replace(new RegExp(`${ours}[: ]|[: ]?${ours}`, "g"), "");
    if (!process.env[name]) delete process.env[name];
  }
}

// Until it is closed, a report says that the runner stopped early.
function openReport() {
  const file = path.join(__dirname, "reports", `${Date.now()}000000-${process.pid}.json`);
  const write = fs.writeFileSync;
  const close = (tests, stopped) => write(file, JSON.stringify({ tests, stopped }));
  close([], true);
  return { file, close };
}

function valuesOf(option) {
  return process.argv.flatMap((argument, at) => {
    if (argument === option) return [process.argv[at + 1]];
    return argument.startsWith(`${option}=`) ? [argument.slice(option.length + 1)] : [];
  });
}

function addArguments(added) {
  const end = process.argv.indexOf("--", 2);
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...added);
}

// Jest's JSON, which Vitest writes too. A file that fails outside its tests stands for them.
function readAtExit(json) {
  const [report, place, read, began] = [openReport(), path.resolve(json), fs.readFileSync, Date.now()];
  process.on("exit", () => {
    try {
      const run = JSON.parse(read(place, "utf8"));
      const tests = run.testResults.flatMap((file) => {
        const own = file.assertionResults.map((test) => [
          [file.name, ...test.ancestorTitles, test.title].filter(Boolean).join(" > "),
          ["passed", "failed"].includes(test.status) ? test.status : "skipped",
        ]);
        const isUnexplained = file.status === "failed" && own.every(([, status]) => status !== "failed");
        return isUnexplained ? [...own, [file.name, "failed"]] : own;
      });
      if (run.startTime >= began) report.close(tests, Boolean(run.wasInterrupted));
    } catch {
      // The report goes on saying that the runner stopped.
    }
  });
}

function choice(asFilter) {
  if (!chosen.length || has(/^(-t$|--testNamePattern)/)) return [];
  return [`--testNamePattern=${titles}`, ...(has(/^--passWithNoTests/) ? [] : ["--passWithNoTests"]), ...files.map(asFilter)];
}

function forJest() {
  const given = [...process.argv];
  const own = valuesOf("--outputFile")[0];
  const json = own || path.join(__dirname, `jest-${process.pid}.json`);
  readAtExit(json);
  addArguments([...(has(/^--json$/) ? [] : ["--json"]), ...(own ? [] : [`--outputFile=${json}`]), ...choice(literal)]);
  // Jest reads its arguments at once, and tests that run in its own process would see ours.
  setImmediate(() => process.argv.splice(0, Infinity, ...given));
}

function forVitest() {
  const reporters = valuesOf("--reporter");
  const [shared] = valuesOf("--outputFile");
  const own = valuesOf("--outputFile.json")[0] || (reporters.includes("json") && shared);
  const json = own || path.join(__dirname, `vitest-${process.pid}.json`);
  readAtExit(json);
  if (shared && !own) {
    // One file for every reporter cannot be mixed with a file for one.
    const at = process.argv.findIndex((argument) => /^--outputFile($|=)/.test(argument));
    const apart = reporters.map((reporter) => `--outputFile.${reporter}=${shared}`);
    process.argv.splice(at, process.argv[at].includes("=") ? 1 : 2, ...apart);
  }
  addArguments([
    ...(reporters.length ? [] : ["--reporter=default"]),
    ...(reporters.includes("json") ? [] : ["--reporter=json"]),
    ...(own ? [] : [`--outputFile.json=${json}`]),
    ...choice(String),
  ]);
}

// Mocha takes one reporter, which stays the project's. This listens to the events that its JSON reporter does.
function forMocha(program, environment) {
  const spawn = childProcess.spawn;
  childProcess.spawn = (command, given, options) => {
    const isMochaAgain = Array.isArray(given) && has(MOCHA, given) && !/\/cli\.[cm]?js$/.test(program);
    childProcess.spawn = spawn;
    return spawn(command, given, isMochaAgain ? { ...options, env: environment } : options);
  };
  const loaded = require(program.replace(/\/mocha\/(bin|lib)\/.*/, "/mocha"));
  const Mocha = loaded.default || loaded;
  const run = Mocha.prototype.run;
  Mocha.prototype.run = function (...given) {
    [Mocha.prototype.run, childProcess.spawn] = [run, spawn];
    if (chosen.length && !this.options.grep) this.grep(new RegExp(titles));
    const [report, tests] = [openReport(), []];
    let stopped = false;
    const runner = run.apply(this, given);
    const note = (status) => (test) => {
      const file = test.file || (test.parent && test.parent.file);
      tests.push([[file, ...test.titlePath()].filter(Boolean).join(" > "), status]);
      stopped = stopped || (status === "failed" && (test.type === "hook" || Boolean(this.options.bail)));
    };
    runner.on("pass", note("passed")).on("fail", note("failed")).on("pending", note("skipped"));
    runner.on("end", () => report.close(tests, stopped));
    return runner;
  };
}

// Node's own runner has read its options by now, so it is started again with ours.
function forNode() {
  const given = [...process.execArgv, ...(process.env.NODE_OPTIONS || "").split(" ")];
  const [major, minor] = process.versions.node.split(".").map(Number);
  if (major * 100 + minor < 1817) return;
  const { file } = openReport();
  const added = [`--test-reporter=${path.join(__dirname, "node_reporter.cjs")}`, `--test-reporter-destination=${file}`];
  const theirs = has(/^--test-reporter($|=)/, given) ? [] : [`--test-reporter=${major < 23 ? "tap" : "spec"}`];
  if (!has(/^--test-reporter-destination/, given)) theirs.push("--test-reporter-destination=stdout");
  const isInTheVariable = /--test-reporter[ =]/.test(process.env.NODE_OPTIONS || "");
  const options = isInTheVariable ? [...theirs, ...added] : [...added, ...theirs];
  if (chosen.length && !has(/^--test-name-pattern/, given)) options.push(`--test-name-pattern=${anyOf(chosen.flat())}`);
  const again = [...options, ...process.execArgv, ...process.argv.slice(1)];
  process.exit(childProcess.spawnSync(process.execPath, again, { stdio: "inherit" }).status ?? 1);
}

function attempt(action, otherwise) {
  try {
    return action();
  } catch {
    return otherwise;
  }
}

function isATestFile(program) {
  if (program.includes("/node_modules/") || !/\.[cm]?[jt]s$/.test(program)) return false;
  const text = attempt(() => fs.readFileSync(program, "utf8"), "");
  return /(from |require\()["']node:test["']/.test(text) && !/[{,]\s*run\s*[,}]/.test(text);
}

// A script may replace NODE_OPTIONS, which our `node` mends. Yarn puts a `node` of its own before that one.
function handOn() {
  const programs = `${path.join(__dirname, "bin")}:`;
  if (!(process.env.PATH || "").includes(programs)) process.env.PATH = programs + process.env.PATH;
  const spawn = childProcess.ChildProcess.prototype.spawn;
  const withOursFirst = (pair) =>
    pair.startsWith("PATH=") && pair.includes(programs) ? `PATH=${programs}${pair.slice(5).replace(programs, "")}` : pair;
  childProcess.ChildProcess.prototype.spawn = function (options) {
    if (options && options.envPairs) options.envPairs = options.envPairs.map(withOursFirst);
    return spawn.call(this, options);
  };
}

// A launcher such as nyc can put another program in its own place, in the same process.
function awaitAnotherProgram() {
  const [Module, launcher] = [require("module"), process.argv[1]];
  const runMain = Module.runMain;
  Module.runMain = function (...given) {
    if (process.argv[1] !== launcher) {
      Module.runMain = runMain;
      main();
    }
    return runMain.apply(this, given);
  };
}

function main() {
  const isNodes = process.execArgv.includes("--test");
  const given = (!isNodes && process.argv[1]) || "";
  const program = given && attempt(() => fs.realpathSync(given), given);
  const environment = { ...process.env };
  if (isNodes || isATestFile(program)) {
    forgetUs();
    forNode();
  } else if ([MOCHA, JEST, VITEST, WITHOUT_A_REPORT].some((runner) => runner.test(program))) {
    forgetUs();
    if (has(RUNS_NO_TESTS)) return;
    if (MOCHA.test(program)) attempt(() => forMocha(program, environment));
    if (JEST.test(program)) forJest();
    if (VITEST.test(program) && !["list", "bench", "init"].includes(process.argv[2])) forVitest();
  } else {
    handOn();
    awaitAnotherProgram();
  }
}

if (require("worker_threads").isMainThread) main();
