// Keeps a click from doing what nobody meant: the second of a double click, or one on a button that has only just come
// under the pointer. While a form has `data-resting`, its buttons take no click.

const REST_MS = 800;
const FORM = "form[data-post]";
const timers = new WeakMap();
let pointer = null;

export function rest(form) {
  clearTimeout(timers.get(form));
  form.dataset.resting = "";
  timers.set(form, setTimeout(() => delete form.dataset.resting, REST_MS));
}

// Runs `change` on the page. A gate that it brings rests wherever it is, as it may stand in the place of another.
export function guardingClicks(change) {
  const gates = () => [...document.querySelectorAll("form[data-gate]")];
  const [before, known] = [underPointer(), gates()];
  change();
  const after = underPointer();
  if (after.form && (after.form !== before.form || after.words !== before.words)) rest(after.form);
  for (const form of gates()) if (!known.includes(form)) rest(form);
}

function underPointer() {
  const form = pointer && document.elementFromPoint(...pointer)?.closest(FORM);
  return { form, words: [...(form?.querySelectorAll("button") ?? [])].map((button) => button.textContent).join() };
}

function dropStray(event) {
  const button = event.target.closest?.(`${FORM} button:not([type=button])`);
  // Enter in a text field also clicks its form's button, and that is meant.
  const isPressedAgain = button === document.activeElement && "resting" in button.form.dataset;
  if (button && (event.detail > 1 || isPressedAgain)) event.preventDefault();
}

for (const type of ["pointermove", "pointerdown"]) {
  addEventListener(type, ({ clientX, clientY }) => (pointer = [clientX, clientY]), true);
}
addEventListener("click", dropStray, true);
// A key that is held down would go on to press whatever gets the focus next.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
});
