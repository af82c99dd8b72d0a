import { attempt, send, toast } from "./actions.js";
import { parse } from "./morph.js";

const SOURCES = { table: "/audit/table", csv: "/audit/csv", json: "/api/v1/query" };
const LINKED_CHARS = 8000;
const form = document.getElementById("query");
const result = document.getElementById("result");

async function run(output) {
  const sql = form.sql.value;
  const query = String(new URLSearchParams({ sql }));
  history.replaceState(null, "", query.length > LINKED_CHARS ? "/audit" : `/audit?${query}`);
  if (output === "table") result.replaceChildren();
  const reply = await send(SOURCES[output], { sql });
  if (output === "table") return result.replaceChildren(parse(await reply.text()));
  const href = URL.createObjectURL(await reply.blob());
  Object.assign(document.createElement("a"), { href, download: `wakeline-audit.${output}` }).click();
  URL.revokeObjectURL(href);
  if (reply.headers.get("Truncated")) toast("The file is incomplete: the query reached its limit.", "bad");
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form, () => run(event.submitter?.value ?? "table"));
});

form.sql.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});

for (const link of document.querySelectorAll("[data-example]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    form.sql.value = new URL(link.href).searchParams.get("sql");
    form.scrollIntoView({ block: "nearest" });
    form.requestSubmit();
  });
}
