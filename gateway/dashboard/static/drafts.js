// Keeps what is typed into a form until it is sent or reset. A draft is in the tab's storage, and comes back wherever
// its form does. A form with `data-draft` has one for each address of its page.

import { handBack, refuse } from "./notices.js";

const FORMS = "form[data-post], form[data-draft]";
const FIELDS = "textarea, select, input:not([type=hidden], [type=file], [type=password])";
const OUTDATED = "This has changed since you began. Saving replaces the newer text, and Cancel shows it.";
const UNANSWERED = "You sent this, and no answer came. It may have arrived, so look before you send it again.";
const writer = document.getElementById("who").title;
let written = [];
let untouched = [];

export const fieldsOf = (form) => [...form.querySelectorAll(FIELDS)];
const allFields = () => [...document.querySelectorAll(FORMS)].flatMap(fieldsOf);
const isTicked = (field) => field.type === "checkbox" || field.type === "radio";
const read = (field) => (isTicked(field) ? String(field.checked) : field.value);

function write(field, value) {
  if (isTicked(field)) field.checked = value === "true";
  else field.value = value;
}

// One URL can take the forms of several tasks or gates.
function nameOf(form) {
  const ids = [...form.querySelectorAll("input[type=hidden][name$=_id]")].map((field) => field.value);
  return [writer, form.dataset.post ?? location.pathname + location.search, form.id, ...ids].join(" ");
}

function keyOf(field) {
  const choice = field.type === "radio" ? field.value : "";
  return ["draft", nameOf(field.form), field.name || field.dataset.lines, choice].join(" ");
}

// `base` is what the field held before it was edited, and `isSent` lasts until the gateway answers.
const draftOf = (field) => JSON.parse(sessionStorage.getItem(keyOf(field)));

function initial(field) {
  if (!field.options) return isTicked(field) ? String(field.defaultChecked) : field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value;
}

export const isUnchanged = (field) => read(field) === initial(field);

export function keep(form, { isSent = false } = {}) {
  for (const field of fieldsOf(form)) {
    // Removed first: if the storage is full, an older draft must not come back over what the field holds.
    sessionStorage.removeItem(keyOf(field));
    const draft = { value: read(field), base: initial(field), isSent };
    try {
      if (draft.value !== draft.base) sessionStorage.setItem(keyOf(field), JSON.stringify(draft));
    } catch (error) {
      if (error.name !== "QuotaExceededError") throw error;
    }
  }
}

export function discard(form) {
  for (const field of fieldsOf(form)) sessionStorage.removeItem(keyOf(field));
}

// A form can be left and shown anew while it is being sent.
export function currentCopy(form) {
  if (form.isConnected || !fieldsOf(form).length) return form;
  return [...document.querySelectorAll(FORMS)].find((each) => nameOf(each) === nameOf(form)) ?? form;
}

// Call it as a form is sent. It gives a function that empties the form of that, and leaves what was typed since.
export function clearing(original) {
  const sent = new Map(fieldsOf(original).map((field) => [keyOf(field), field.value]));
  keep(original, { isSent: true });
  return () => {
    const form = currentCopy(original);
    const isNewer = (field) => field.value !== sent.get(keyOf(field)) && !isUnchanged(field);
    const later = fieldsOf(form).filter(isNewer).map((field) => [field, field.value, sent.get(keyOf(field)) ?? ""]);
    form.reset();
    for (const [field, text, start] of later) {
      const isContinued = field.type === "textarea" && !field.defaultValue && text.startsWith(start);
      field.value = isContinued ? text.slice(start.length) : text;
    }
    keep(form);
  };
}

function warningFor(field, { value, base, isSent }) {
  if (isSent) return UNANSWERED;
  const isEdit = field.form.dataset.post?.endsWith("/edit");
  return isEdit && ![base, value].includes(initial(field)) ? OUTDATED : null;
}

function restore() {
  // The browser's own restoring goes by position, and could put one gate's reason under another.
  for (const form of document.forms) form.autocomplete = "off";
  for (const field of allFields()) {
    const draft = draftOf(field);
    if (!draft || field.form.ariaBusy === "true") continue;
    const warning = warningFor(field, draft);
    if (warning && !field.form.querySelector(".refusal")) refuse(field.form, warning);
    if (draft.value === read(field)) continue;
    if (field.options && ![...field.options].some((option) => option.value === draft.value)) continue;
    write(field, draft.value);
    // Nothing is sent that its sender could not see.
    field.closest("details")?.setAttribute("open", "");
    field.dispatchEvent(new Event("change", { bubbles: true }));
  }
}

function noteFields() {
  const isWritten = (field) => field.type === "textarea" && draftOf(field)?.value.trim();
  written = allFields().filter((field) => isWritten(field) && field.checkVisibility());
  untouched = allFields().filter(isUnchanged);
}

// A form can go while it is in use, as when someone else answers its gate.
export function handBackLost(fields) {
  const shown = new Set(allFields().map(keyOf));
  const lost = fields.filter((field) => field.type === "textarea" && field.value.trim() && !shown.has(keyOf(field)));
  if (!lost.length) return;
  handBack("The form that you were writing in has gone. You had written:", lost.map(read).join("\n\n"));
}

document.addEventListener("input", ({ target }) => target.form?.matches(FORMS) && keep(target.form));
document.addEventListener("reset", ({ target }) => {
  if (!target.matches(FORMS)) return;
  discard(target);
  refuse(target, "");
});
document.addEventListener("wakeline:refreshing", noteFields);
document.addEventListener("wakeline:refreshed", ({ detail }) => {
  // Once it has been typed in, a field no longer follows its default, and would send the older text back.
  for (const field of untouched) if (!isUnchanged(field)) write(field, initial(field));
  restore();
  if (!detail.hasMoved) handBackLost(written.filter((field) => field.form && field.form.ariaBusy !== "true"));
});
restore();
