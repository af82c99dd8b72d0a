// A reporter for Node's own runner. Like the runner, it does not count a suite as a test.
"use strict";
const path = require("path");

const MESSAGE_CHARS = 2000;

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
    const status = isSkipped ? "skipped" : type === "test:pass" ? "passed" : "failed";
    const error = data.details?.error;
    tests.push([name, status, String(error?.cause?.stack ?? error?.message ?? "").slice(0, MESSAGE_CHARS)]);
  }
  yield JSON.stringify({ tests, stopped: false });
};
