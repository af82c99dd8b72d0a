// Keeps what is typed into a form until it is sent or reset. A draft is in the tab's storage, under the URL that its
// form posts to, so it comes back wherever that form does. A form with `data-draft` has one for each address of its page.

import { handBack } from "./notices.js";

const FORMS = "form[data-post], form[data-draft]";
const FIELDS = "textarea, select, input:not([type=hidden], [type=file], [type=password])";
let written = [];

export const fieldsOf = (form) => [...form.querySelectorAll(FIELDS)];
const allFields = () => [...document.querySelectorAll(FORMS)].flatMap(fieldsOf);
const isTicked = (field) => field.type === "checkbox" || field.type === "radio";
const read = (field) => (isTicked(field) ? String(field.checked) : field.value);

function keyOf(field) {
  const form = field.form.dataset.post ?? location.pathname + location.search;
  return ["draft", form, field.name || field.dataset.lines, field.type === "radio" ? field.value : ""].join(" ");
}

function initial(field) {
  if (!field.options) return isTicked(field) ? String(field.defaultChecked) : field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value;
}

export function keep(form) {
  for (const field of fieldsOf(form)) {
    // Removed first: if the storage is full, an older draft must not come back over what the field holds.
    sessionStorage.removeItem(keyOf(field));
    try {
      if (read(field) !== initial(field)) sessionStorage.setItem(keyOf(field), read(field));
    } catch (error) {
      if (error.name !== "QuotaExceededError") throw error;
    }
  }
}

export function discard(form) {
  for (const field of fieldsOf(form)) sessionStorage.removeItem(keyOf(field));
}

// Call it as a form is sent. It gives a function that empties the form of that, and leaves what was typed since.
export function clearing(form) {
  const sent = new Map(fieldsOf(form).map((field) => [field, field.value]));
  return () => {
    const isNewer = (field) => field.value !== sent.get(field) && read(field) !== initial(field);
    const later = [...sent.keys()].filter(isNewer).map((field) => [field, field.value]);
    form.reset();
    for (const [field, text] of later) {
      const isContinued = field.type === "textarea" && !field.defaultValue && text.startsWith(sent.get(field));
      field.value = isContinued ? text.slice(sent.get(field).length) : text;
    }
    keep(form);
  };
}

function restore() {
  // The browser's own restoring goes by position, and could put one gate's reason under another.
  for (const form of document.forms) form.autocomplete = "off";
  for (const field of allFields()) {
    const draft = sessionStorage.getItem(keyOf(field));
    if (draft === null || draft === read(field)) continue;
    if (field.options && ![...field.options].some((option) => option.value === draft)) continue;
    if (isTicked(field)) field.checked = draft === "true";
    else field.value = draft;
    // Nothing is sent that its sender could not see.
    field.closest("details")?.setAttribute("open", "");
    field.dispatchEvent(new Event("change", { bubbles: true }));
  }
}

function noteWritten() {
  const isWritten = (field) => field.type === "textarea" && sessionStorage.getItem(keyOf(field))?.trim();
  written = allFields().filter((field) => isWritten(field) && field.checkVisibility());
}

// A form can go while it is in use, as when someone else answers its gate.
export function handBackLost(fields) {
  const shown = new Set(allFields().map(keyOf));
  const lost = fields.filter((field) => field.type === "textarea" && field.value.trim() && !shown.has(keyOf(field)));
  if (!lost.length) return;
  handBack("The form that you were writing in has gone. You had written:", lost.map(read).join("\n\n"));
}

document.addEventListener("input", ({ target }) => target.form?.matches(FORMS) && keep(target.form));
document.addEventListener("reset", ({ target }) => target.matches(FORMS) && discard(target));
document.addEventListener("wakeline:refreshing", noteWritten);
document.addEventListener("wakeline:refreshed", ({ detail }) => {
  restore();
  if (!detail.hasMoved) handBackLost(written.filter((field) => field.form && field.form.ariaBusy !== "true"));
});
restore();
