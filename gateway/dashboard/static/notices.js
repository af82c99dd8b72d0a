// What the page says of its own accord: toasts, and a form's refusal. Toasts take room of their own, so they cover nothing.

import { guardingMoves } from "./stray-clicks.js";

const TOAST_MS = 5000;
const CODE = /(?<!`)`([^`\n]+)`(?!`)/g;
const toasts = document.getElementById("toasts");
const railHasRoom = matchMedia("(min-width: 761px) and (min-height: 760px)");

const element = (name, properties) => Object.assign(document.createElement(name), properties);

// Nodes for `words`, with what is between backticks as code. None of it is read as HTML.
export function withCode(words) {
  return words.split(CODE).map((part, place) => (place % 2 ? element("code", { textContent: part }) : part));
}

// The browser's own dialog shows only plain text. If there is a field `reason`, the dialog also fills that in.
export function confirmed(question, reason) {
  const words = question.replace(CODE, "“$1”");
  if (!reason) return confirm(words);
  const given = prompt(`${words}\n\nWhy? You can leave this empty.`, reason.value);
  if (given !== null) reason.value = given;
  return given !== null;
}

function notice(words, tone) {
  const paragraph = element("p", { className: `notice ${tone}` });
  paragraph.append(...withCode(words));
  return paragraph;
}

export function toast(words, tone = "good") {
  const shown = notice(words, tone);
  const same = [...toasts.children].find((each) => each.isEqualNode(shown));
  guardingMoves(() => (same ? same.replaceWith(shown) : toasts.prepend(shown)));
  setTimeout(dismiss, TOAST_MS * (tone === "good" ? 1 : 2), shown);
}

// Shows text that has nowhere else to be, until it is dismissed.
export function handBack(words, text) {
  const shown = notice(words, "warn stack");
  shown.append(
    element("textarea", { value: text, readOnly: true, rows: 3, ariaLabel: "What you had written" }),
    element("button", { textContent: "Dismiss", className: "small", onclick: () => dismiss(shown) }),
  );
  guardingMoves(() => toasts.prepend(shown));
}

function dismiss(shown) {
  guardingMoves(() => shown.remove());
}

// Shows a reason under a form, in place of the last one.
export function refuse(form, reason) {
  form.querySelector(".refusal")?.remove();
  if (reason) form.append(Object.assign(notice(reason, "bad refusal"), { role: "alert" }));
}

// All that is outside an open dialog is dimmed and inert, so the toasts go into it.
function place() {
  const dialog = [...document.querySelectorAll("dialog[open]")].at(-1);
  const home = dialog ?? document.querySelector(railHasRoom.matches ? ".rail" : "main");
  if (toasts.parentElement === home) return;
  home.insertBefore(toasts, dialog ? null : (home.querySelector(":scope > #identity") ?? home.firstChild));
}

new MutationObserver(place).observe(document.body, { subtree: true, attributeFilter: ["open"] });
document.addEventListener("wakeline:refreshed", place);
railHasRoom.addEventListener("change", place);
place();
