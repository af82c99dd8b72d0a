// Whatever is under the box, a table or a refusal, is of the SQL that is in it. A reply to other SQL is dropped.

import { cutOff, send } from "./actions.js";
import { discard, keep } from "./drafts.js";
import { parse } from "./morph.js";
import { refuse, toast } from "./notices.js";

const SOURCES = { table: "/audit/table", csv: "/audit/csv", json: "/api/v1/query" };
const LINKED_CHARS = 8000;
const form = document.getElementById("query");
const result = document.getElementById("result");
const noResult = [...result.childNodes];
// By output, the request that is under way for the SQL in the box.
const running = new Map();

function forgetResult() {
  if (running.has("csv") || running.has("json")) toast("The download is cancelled, as the SQL has changed.", "warn");
  running.clear();
  form.ariaBusy = null;
  refuse(form, "");
  result.replaceChildren(...noResult);
}

// The address takes over from the draft, unless the SQL is too long for one.
function link(sql) {
  const query = String(new URLSearchParams({ sql }));
  const fits = query.length <= LINKED_CHARS;
  discard(form);
  history.replaceState(null, "", fits ? `/audit?${query}` : "/audit");
  form.sql.defaultValue = fits ? sql : "";
  keep(form);
}

// Gives a function that shows the outcome.
async function ask(output, sql) {
  try {
    const reply = await send(SOURCES[output], { sql });
    const content = await (output === "table" ? reply.text() : reply.blob()).catch(cutOff);
    if (output === "table") return () => result.replaceChildren(parse(content));
    return () => download(content, output, reply.headers.get("Truncated"));
  } catch (error) {
    return () => refuse(form, error.message);
  }
}

function download(blob, output, isTruncated) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: `wakeline-audit.${output}` }).click();
  URL.revokeObjectURL(href);
  if (isTruncated) toast("The file is incomplete: the query reached its limit.", "bad");
}

async function run(output) {
  if (running.has(output)) return;
  link(form.sql.value);
  refuse(form, "");
  if (output === "table") result.replaceChildren();
  const request = ask(output, form.sql.value);
  running.set(output, request);
  form.ariaBusy = "true";
  const show = await request;
  if (running.get(output) !== request) return;
  running.delete(output);
  if (!running.size) form.ariaBusy = null;
  show();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  run(event.submitter?.value ?? "table");
});
form.sql.addEventListener("input", forgetResult);
form.sql.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});

for (const example of document.querySelectorAll("[data-example]")) {
  example.addEventListener("click", (event) => {
    event.preventDefault();
    form.sql.value = new URL(example.href).searchParams.get("sql");
    forgetResult();
    form.scrollIntoView({ block: "nearest" });
    form.requestSubmit();
  });
}
