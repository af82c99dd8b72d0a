// Forms that edit something.
//   textarea[data-lines=NAME]  is sent as a list, through the form's hidden field of that name
//   form[data-changes]         sends only the fields that were changed, so it undoes nobody else's edit

import { fieldsOf, isUnchanged } from "./drafts.js";

function fill({ target: form }) {
  for (const area of form.querySelectorAll("[data-lines]")) {
    const lines = area.value.split("\n").filter((line) => line.trim());
    form.elements[area.dataset.lines].value = isUnchanged(area) ? "" : JSON.stringify(lines);
  }
  if (!form.matches("[data-changes]")) return;
  for (const field of fieldsOf(form).filter(isUnchanged)) {
    field.disabled = true;
    setTimeout(() => (field.disabled = false));
  }
}

document.addEventListener("submit", fill, true);
