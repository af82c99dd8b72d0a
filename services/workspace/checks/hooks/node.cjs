// Node loads this before any program that the test command starts, so it finds the runner behind any script.
"use strict";
const childProcess = require("child_process");
const fs = require("fs");
const Module = require("module");
const path = require("path");
const { attempt, hasWorkerVariable, isAWorker, runnerOf } = require("./node_programs.cjs");

const JEST_CORE = /\/@jest\/core\/build\/(index|jest)\.js$/;
const MOCHA_CLASS = /\/node_modules\/mocha\/lib\/mocha\.c?js$/;
const RUNS_NO_TESTS = /^--(showConfig|listTests|version|help|clearCache|init)\b|^-h$/;
const MESSAGE_CHARS = 2000;

// Saved now, because tests may replace them.
const [write, now] = [fs.writeFileSync, Date.now];
let opened = 0;

const literal = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
const anyOf = (texts) => `(?:${[...new Set(texts)].map(literal).join("|")})`;
const messageOf = (error) => attempt(() => String(error?.stack || error?.message || error || "").slice(0, MESSAGE_CHARS), "");
const has = (option, given = process.argv) => given.some((argument) => option.test(argument));
const chosen = fs
  .readFileSync(path.join(__dirname, "chosen.txt"), "utf8")
  .split("\0")
  .slice(0, -1)
  .map((name) => name.split(" > "));
const titles = anyOf(chosen.map((parts) => parts[parts.length - 1]));
const files = chosen.filter((parts) => parts.length > 1).map((parts) => path.basename(parts[0]));

function removeHookVariables() {
  const ours = `(?:--require "|-r)?${literal(__dirname)}/[\\w./-]*"?`;
  for (const [name, value] of Object.entries(process.env)) {
    if (!value.includes(__dirname)) continue;
    process.env[name] = value.replace(new RegExp(`${ours}[: ]|[: ]?${ours}`, "g"), "");
    if (!process.env[name]) delete process.env[name];
  }
}

// Hides our variables while a runner works as a library. The function that it returns puts them back for the script's
// next runner, once every run that overlaps this one has ended.
let [libraryRuns, hidden] = [0, []];
function hideHookVariables() {
  if (!libraryRuns++) hidden = Object.entries(process.env).filter(([, value]) => value.includes(__dirname));
  removeHookVariables();
  return () => --libraryRuns || Object.assign(process.env, Object.fromEntries(hidden));
}

// Until it is closed, a report says that the runner stopped early.
function openReport() {
  const file = path.join(__dirname, "reports", `${now()}${String(opened++).padStart(6, "0")}-${process.pid}.json`);
  const close = (tests, stopped, exit_code_only = false) => write(file, JSON.stringify({ tests, stopped, exit_code_only }));
  close([], true);
  return { file, close };
}

function onceLoaded(files, action) {
  const load = Module.prototype.load;
  Module.prototype.load = function (file) {
    const result = load.apply(this, arguments);
    if (files.test(file)) action(this);
    return result;
  };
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

// A file that fails outside its tests counts as one failed test.
function testsOfFile(name, results, hasFailed, message) {
  const own = results.map((test) => [
    [name, ...test.ancestorTitles, test.title].filter(Boolean).join(" > "),
    ["passed", "failed"].includes(test.status) ? test.status : "skipped",
    messageOf(test.failureMessages?.[0]),
  ]);
  return hasFailed && own.every(([, status]) => status !== "failed") ? [...own, [name, "failed", messageOf(message)]] : own;
}

// Reads Jest's JSON report, whose format Vitest writes too.
function readAtExit(json) {
  const [report, place, read, began] = [openReport(), path.resolve(json), fs.readFileSync, Date.now()];
  process.on("exit", () => {
    try {
      const run = JSON.parse(read(place, "utf8"));
      const tests = run.testResults.flatMap((file) => testsOfFile(file.name, file.assertionResults, file.status === "failed", file.message));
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
  // Jest has read its arguments by then, and tests that run in its own process would see ours.
  onceLoaded(JEST_CORE, () => setImmediate(() => process.argv.splice(0, Infinity, ...given)));
}

function forJestAsALibrary(core) {
  async function runCLI(options, ...rest) {
    if (["showConfig", "listTests", "clearCache"].some((name) => options[name])) return core.runCLI(options, ...rest);
    const [restore, report] = [hideHookVariables(), openReport()];
    const run = await core.runCLI(options, ...rest).finally(restore);
    const tests = run.results.testResults.flatMap((file) => testsOfFile(file.testFilePath, file.testResults, file.testExecError, file.failureMessage));
    report.close(tests, Boolean(run.results.wasInterrupted));
    return run;
  }
  return Object.defineProperties({}, { ...Object.getOwnPropertyDescriptors(core), runCLI: { value: runCLI, enumerable: true } });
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
function listenTo(Mocha) {
  const { run, loadFilesAsync } = Mocha.prototype;
  if (run.name === "reportingRun") return;
  // A script loads ES modules before it calls `run`, and a test file can read the environment as it loads.
  if (loadFilesAsync) {
    Mocha.prototype.loadFilesAsync = function (...given) {
      const restore = hideHookVariables();
      return loadFilesAsync.apply(this, given).finally(restore);
    };
  }
  // A Mocha that a test, a hook or a test file starts is not counted. One that the script starts beside this one is.
  const ignoreOthers = () => (Mocha.prototype.run = run);
  Mocha.prototype.run = function reportingRun(...given) {
    ignoreOthers();
    if (chosen.length && !this.options.grep) this.grep(new RegExp(titles));
    const [restore, report, tests] = [hideHookVariables(), openReport(), []];
    let stopped = false;
    const runner = run.apply(this, given);
    Mocha.prototype.run = reportingRun;
    runner.once("hook", ignoreOthers).once("test", ignoreOthers);
    const note = (status) => (test, error) => {
      const file = test.file || (test.parent && test.parent.file);
      const names = test.titlePath ? test.titlePath() : [test.fullTitle()];
      tests.push([[file && path.resolve(file), ...names].filter(Boolean).join(" > "), status, messageOf(error)]);
      stopped = stopped || (status === "failed" && (test.type === "hook" || Boolean(this.options.bail)));
    };
    runner.on("pass", note("passed")).on("fail", note("failed")).on("pending", note("skipped"));
    runner.prependListener("end", () => {
      report.close(tests, stopped);
      restore();
      Mocha.prototype.run = reportingRun;
    });
    return runner;
  };
}

function forMocha(root, program, environment) {
  const spawn = childProcess.spawn;
  // bin/mocha starts Mocha again when Node needs options, and that process must load this hook too.
  if (/\/bin\/mocha[^/]*$/.test(program)) {
    childProcess.spawn = (command, given, options) => {
      const isMochaAgain = Array.isArray(given) && given.some((each) => String(each).startsWith(`${root}/`));
      childProcess.spawn = spawn;
      return spawn(command, given, isMochaAgain && !opened ? { ...options, env: environment } : options);
    };
  }
  // Under Plug'n'Play, Mocha may be in an archive that cannot be read yet.
  const loaded = attempt(() => require(root));
  if (loaded) attempt(() => listenTo(loaded.default || loaded));
  else onceLoaded(MOCHA_CLASS, ({ exports }) => listenTo(exports));
}

// A runner with no report may fail beside one that has, whose old failures would then explain the exit code.
function noteFailureOf(name, code) {
  if (Number(code) && !opened) attempt(() => openReport().close([[name, "failed"]], true, true));
}

function forRunnerWithoutReport(name) {
  const exit = process.reallyExit;
  process.on("exit", (code) => noteFailureOf(name, code));
  // Tape chooses its code in a later listener.
  process.reallyExit = (code) => {
    noteFailureOf(name, code);
    return exit.call(process, code);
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

function isATestFile(program) {
  if (program.includes("/node_modules/") || !/\.[cm]?[jt]s$/.test(program)) return false;
  const text = attempt(() => fs.readFileSync(program, "utf8"), "");
  return /(from |require\()["']node:test["']/.test(text) && !/[{,]\s*run\s*[,}]/.test(text);
}

// A script may replace NODE_OPTIONS, so our `node` wrapper sets it again. Yarn puts a `node` of its own before that one.
function passHookToChildren() {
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
function awaitAnotherProgram(stopWaiting) {
  const [runMain, launcher] = [Module.runMain, process.argv[1]];
  Module.runMain = function (...given) {
    if (process.argv[1] !== launcher) {
      Module.runMain = runMain;
      stopWaiting();
      main();
    }
    return runMain.apply(this, given);
  };
}

// Any program may call a runner in its own process. Returns a function that stops watching for that.
function awaitALibrary() {
  let isWaiting = true;
  onceLoaded(JEST_CORE, (core) => isWaiting && (core.exports = forJestAsALibrary(core.exports)));
  onceLoaded(MOCHA_CLASS, ({ exports }) => isWaiting && attempt(() => listenTo(exports)));
  // Vitest is an ES module, whose loading cannot be seen from here. It sets this variable.
  if (!process.env.VITEST) process.on("exit", (code) => isWaiting && process.env.VITEST && noteFailureOf("vitest", code));
  return () => (isWaiting = false);
}

function main() {
  const isNodes = process.execArgv.includes("--test");
  const given = (!isNodes && process.argv[1]) || "";
  const program = given && attempt(() => fs.realpathSync(Module._findPath(path.resolve(given), null, true)), given);
  const [environment, runner] = [{ ...process.env }, runnerOf(program)];
  if (isAWorker(program, runner)) {
    removeHookVariables();
  } else if (isNodes || isATestFile(program)) {
    removeHookVariables();
    forNode();
  } else if (runner) {
    removeHookVariables();
    if (has(RUNS_NO_TESTS)) return;
    if (runner.name === "mocha") forMocha(runner.root, program, environment);
    else if (runner.name === "jest") forJest();
    else if (runner.name !== "vitest") forRunnerWithoutReport(runner.name);
    else if (!["list", "bench", "init"].includes(process.argv[2]) && !has(/^-v$/)) forVitest();
  } else {
    passHookToChildren();
    awaitAnotherProgram(awaitALibrary());
  }
}

if (require("worker_threads").isMainThread) main();
else if (hasWorkerVariable()) removeHookVariables();
