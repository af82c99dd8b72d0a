// What every page does.
//   a[data-go]           changes the URL and the live parts, without a new page
//   form[data-filter]    does the same with its fields, as they are typed
//   [data-opens=ID]      opens a dialog, and [data-close] closes the one that it is in. Cancel is also `type=reset`.
//   textarea[data-enter] sends its form on Enter

import { submit } from "./actions.js";
import "./filters.js";
import { follow, go, isCutOff, mayLeave } from "./live.js";
import { localise } from "./morph.js";
import { guardingClicks } from "./stray-clicks.js";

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

// On the window, so that a page's own script hears of a click first.
addEventListener("click", (event) => {
  const within = (selector) => event.target.closest(selector);
  if (within("#theme")) switchTheme();
  if (within("[data-close]")) guardingClicks(() => within("dialog").close());
  const opened = within("[data-opens]")?.dataset.opens;
  if (opened) guardingClicks(() => document.getElementById(opened).showModal());
  const link = within("a[href]:not([href^='#'], [target], [download])");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const href = link.getAttribute("href");
  if (link.matches("[data-go]")) go(href);
  else if (isCutOff() && href.startsWith("/")) mayLeave().then((may) => may && location.assign(href));
  else return;
  event.preventDefault();
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-post]")) return;
  event.preventDefault();
  submit(event.target, event.submitter);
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
