// A `form[data-filter]` and the URL follow each other: typing changes the URL, and Back or a link changes the fields.

import { fieldsOf } from "./drafts.js";
import { go } from "./live.js";

const TYPING_MS = 200;
const FORMS = "form[data-filter]";
let typing = null;
let typedUrl = null;

function stopTyping() {
  clearTimeout(typing);
  typing = typedUrl = null;
}

function filter(form) {
  stopTyping();
  const url = new URL(location);
  url.searchParams.delete("cursor");
  for (const [name, value] of new FormData(form)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  typedUrl = url.href;
  go(url, { replace: true });
}

// Before the live parts are taken out of `fresh`.
function showFilters({ detail: { fresh, hasMoved } }) {
  if (!hasMoved || typing || location.href === typedUrl) return;
  const fieldsIn = (root) => [...root.querySelectorAll(FORMS)].flatMap(fieldsOf);
  const wanted = new Map(fieldsIn(fresh).map((field) => [field.name, field]));
  for (const field of fieldsIn(document).filter(({ name }) => wanted.has(name))) {
    const state = field.type === "checkbox" ? "checked" : "value";
    field[state] = wanted.get(field.name)[state];
  }
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches(FORMS)) return;
  event.preventDefault();
  filter(event.target);
});
document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches(FORMS)) return;
  stopTyping();
  typing = setTimeout(filter, TYPING_MS, target.form);
});
document.addEventListener("wakeline:refreshing", showFilters);
addEventListener("popstate", stopTyping);
