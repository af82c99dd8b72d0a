// Forms that edit something.
//   textarea[data-lines=NAME]  is sent as a list, through the form's hidden field of that name
//   form[data-changes]         sends only the fields that were changed, so it undoes nobody else's edit

function isUnchanged(field) {
  return field.options ? field.selectedOptions[0].defaultSelected : field.value === field.defaultValue;
}

function fill({ target: form }) {
  for (const area of form.querySelectorAll("[data-lines]")) {
    const lines = area.value.split("\n").filter((line) => line.trim());
    form.elements[area.dataset.lines].value = area.value === area.defaultValue ? "" : JSON.stringify(lines);
  }
  if (!form.matches("[data-changes]")) return;
  for (const field of [...form.querySelectorAll("input:not([type=hidden]), textarea, select")].filter(isUnchanged)) {
    field.disabled = true;
    setTimeout(() => (field.disabled = false));
  }
}

document.addEventListener("submit", fill, true);
