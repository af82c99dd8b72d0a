// What every page does.
//   a[data-go]           changes the URL and the live parts, without a new page
//   form[data-filter]    does the same with its fields, as they are typed
//   [data-opens=ID]      opens a dialog, and [data-close] closes the one that it is in
//   textarea[data-enter] sends its form on Enter

import { submit } from "./actions.js";
import { follow, go } from "./live.js";
import { localise } from "./morph.js";
import { guardingClicks } from "./stray-clicks.js";

const TYPING_MS = 200;
let typing;

function filter(form) {
  const url = new URL(location);
  url.searchParams.delete("cursor");
  for (const [name, value] of new FormData(form)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  go(url, { replace: true });
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Choosing the system's own theme goes back to following the system.
  if (theme === system) delete root.dataset.theme;
  else root.dataset.theme = theme;
  document.cookie = `theme=${theme}; path=/; samesite=strict; max-age=${theme === system ? 0 : 365 * 24 * 3600}`;
}

function openLinkedDialogs() {
  const parameters = new URLSearchParams(location.search);
  for (const dialog of document.querySelectorAll("dialog[data-param]:not([open])")) {
    if (parameters.has(dialog.dataset.param)) dialog.showModal();
  }
}

// `close` comes a moment after the dialog shuts, and a refresh in between would open it again.
function unlink({ target, newState }) {
  if (newState === "open" || !target.matches("dialog[data-param]")) return;
  const url = new URL(location);
  if (!url.searchParams.has(target.dataset.param)) return;
  url.searchParams.delete(target.dataset.param);
  url.hash = "";
  go(url, { replace: true });
}

document.addEventListener("click", (event) => {
  const within = (selector) => event.target.closest(selector);
  if (within("#theme")) switchTheme();
  if (within("[data-close]")) guardingClicks(() => within("dialog").close());
  const opened = within("[data-opens]")?.dataset.opens;
  if (opened) guardingClicks(() => document.getElementById(opened).showModal());
  if (within("a[data-go]") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(within("a[data-go]").getAttribute("href"));
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-post], [data-filter]")) return;
  event.preventDefault();
  if (form.matches("[data-post]")) submit(form, event.submitter);
  else filter(form);
});

document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-filter]")) return;
  clearTimeout(typing);
  typing = setTimeout(filter, TYPING_MS, target.form);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("[data-enter]")) return;
  event.preventDefault();
  event.target.form.requestSubmit(event.target.form.querySelector("button.primary"));
});

document.addEventListener("beforetoggle", unlink, true);
document.addEventListener("close", unlink, true);
document.addEventListener("wakeline:refreshed", openLinkedDialogs);
// On a phone, the navigation is a strip that scrolls.
const current = document.querySelector(".rail [aria-current]");
current?.parentElement.scrollTo(current.offsetLeft - innerWidth / 3, 0);
localise(document);
openLinkedDialogs();
if (document.body.dataset.seq) follow();
