// Keeps a click from doing what nobody meant: the second of a double click, or one on a button that has only just come
// under the pointer. A button with `data-resting` takes no click, and if it has "acted", no key either.

const REST_MS = 800;
const BUTTON = "form[data-post] button:not([type=button], [type=reset])";
const timers = new WeakMap();
let pointer = null;

export function rest(button, cause) {
  clearTimeout(timers.get(button));
  if (button.dataset.resting !== "acted") button.dataset.resting = cause;
  timers.set(button, setTimeout(() => delete button.dataset.resting, REST_MS));
}

// Runs `change` on the page. A gate that it brings unasked rests wherever it is, as it may stand in another's place.
export function guardingClicks(change, { isAsked = true } = {}) {
  const ofGates = () => [...document.querySelectorAll("form[data-gate] button")];
  const [before, known] = [underPointer(), ofGates()];
  const words = before?.textContent;
  change();
  const after = underPointer();
  if (after && (after !== before || after.textContent !== words)) rest(after, "came");
  if (!isAsked) for (const button of ofGates()) if (!known.includes(button)) rest(button, "came");
}

// Runs a `change` that may push the page about. A finger has no pointer to go by, so each button that moved rests.
export function guardingMoves(change) {
  const topOf = (button) => button.getBoundingClientRect().top;
  const tops = [...document.querySelectorAll(BUTTON)].map((button) => [button, topOf(button)]);
  change();
  for (const [button, top] of tops) if (Math.abs(topOf(button) - top) > 1) rest(button, "came");
}

// The pointer passes through a resting button, so only its place tells.
function underPointer() {
  const form = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest("form");
  return [...(form?.querySelectorAll(BUTTON) ?? [])].find((button) => {
    const { left, right, top, bottom } = button.getBoundingClientRect();
    return left - 1 <= pointer.x && pointer.x <= right && top - 1 <= pointer.y && pointer.y <= bottom;
  });
}

function dropStray(event) {
  const button = event.target.closest?.(BUTTON);
  if (!button) return;
  // Enter in a text field also clicks its form's button, and that is meant.
  const isPressedAgain = button === document.activeElement && button.dataset.resting === "acted";
  if (event.detail > 1 || isPressedAgain) event.preventDefault();
}

for (const type of ["pointermove", "pointerdown"]) addEventListener(type, ({ x, y }) => (pointer = { x, y }), true);
addEventListener("click", dropStray, true);
// A key that is held down would go on to press whatever gets the focus next.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
});
