// A reporter for Node's own runner. Like the runner, it does not count a suite as a test.
"use strict";
const path = require("path");

module.exports = async function* report(events) {
  const [tests, titles] = [[], new Map()];
  for await (const { type, data } of events) {
    if (type === "test:start") titles.set(data.nesting, data.name);
    if ((type !== "test:pass" && type !== "test:fail") || data.details?.type === "suite") continue;
    const file = data.file?.replace(/^file:\/\//, "");
    const parents = Array.from({ length: data.nesting }, (_, depth) => titles.get(depth));
    const isTheFile = !data.nesting && path.resolve(data.name) === file;
    const isSkipped = [data.skip, data.todo].some((reason) => reason !== undefined && reason !== false);
    const name = isTheFile ? file : [file, ...parents, data.name].filter(Boolean).join(" > ");
    tests.push([name, isSkipped ? "skipped" : type === "test:pass" ? "passed" : "failed"]);
  }
  yield JSON.stringify({ tests, stopped: false });
};
