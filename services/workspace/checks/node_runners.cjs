// Node loads this before any program that the test command starts. It reaches the runner through any script.
// It has Jest and Vitest write a report, and has them and Mocha run only the chosen tests.
// Node's own runner has read its options by now, so it is started again with the choice.
"use strict";
const fs = require("fs");
const path = require("path");

const program = process.argv[1] || "";
const known = /(?:^|[\\/])_?(jest|vitest|mocha)(?:\.[cm]?js)?$/.exec(program);

if (known || process.execArgv.includes("--test")) {
  // The runner's workers, and any runner that a test starts, are left alone.
  const others = (process.env.NODE_OPTIONS || "").replace(/ ?--require "[^"]*node_runners\.cjs"/, "");
  if (others) process.env.NODE_OPTIONS = others;
  else delete process.env.NODE_OPTIONS;

  const chosen = JSON.parse(fs.readFileSync(path.join(__dirname, "chosen.json"), "utf8"));
  const literal = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const titles = chosen.titles.map(literal).join("|");
  const has = (option) => process.argv.some((argument) => option.test(argument));
  const added = [];
  if (!known) {
    if (titles && !process.execArgv.some((option) => option.startsWith("--test-name-pattern"))) {
      const pattern = `--test-name-pattern=^(?:${chosen.nested.map(literal).join("|")})$`;
      const again = [pattern, ...process.execArgv, ...process.argv.slice(1)];
      process.exit(require("child_process").spawnSync(process.execPath, again, { stdio: "inherit" }).status ?? 1);
    }
  } else if (known[1] === "mocha") {
    if (titles && !has(/^(-[gfi]$|--f?grep|--invert)/)) added.push(`--grep=(?:${titles})`);
  } else if (!has(/^--(outputFile|showConfig|listTests|version)/)) {
    let number = 0;
    while (fs.existsSync(path.join(__dirname, `report-${number}.json`))) number += 1;
    const report = path.join(__dirname, `report-${number}.json`);
    fs.writeFileSync(report, "");
    if (known[1] === "jest") added.push("--json", `--outputFile=${report}`);
    else added.push(...(has(/^--reporter/) ? [] : ["--reporter=default"]), "--reporter=json", `--outputFile.json=${report}`);
    if (titles && !has(/^(-t$|--testNamePattern)/)) {
      added.push(`--testNamePattern=(?:${titles})`, ...chosen.files.map(known[1] === "jest" ? literal : String));
    }
  }
  const end = process.argv.indexOf("--", 2);
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...added);
}
