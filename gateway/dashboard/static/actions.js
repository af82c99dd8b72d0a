// Sends a form that has `data-post` to the API, as JSON. Empty fields are left out.
//   data-confirm  a question to ask first       data-done  words to show afterwards (a button's own come first)
//   data-then     a URL to open afterwards, with {names} from the reply
//   data-once     sending the same again records nothing, even after it succeeded
//   data-needs    on a button: the name of a field that must not be blank, and `data-lacking` is what to say if it is
//   data-json     on a field: its value is JSON. A name such as `call.tool` makes a nested object,
//                 and `items.0.goal` a list.
// The form then hears `wakeline:posted`, with the reply.

import { refresh } from "./live.js";
import { guardingClicks, rest } from "./stray-clicks.js";

const TOAST_MS = 5000;
// By form, its last body and that body's Idempotency-Key. They are kept until it succeeds, as a reply may be lost.
const tickets = new WeakMap();
// By form, an async function that gives more fields for its body.
export const extraFields = new WeakMap();

// The sign-in leaves the key in the fragment. Storage, unlike a cookie, belongs to one port.
if (location.hash.startsWith("#key=")) {
  localStorage.setItem("key", location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname + location.search);
}

document.getElementById("identity").addEventListener("submit", () => localStorage.removeItem("key"));

// Throws an Error whose message is fit to show.
export async function send(url, body, headers = {}) {
  const reply = await fetch(url, {
    method: "POST",
    headers: { "Content-Type": "application/json", "Wakeline-Key": localStorage.getItem("key") ?? "", ...headers },
    body: body instanceof ArrayBuffer ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error("The gateway does not answer. Is `wakeline up` still running?");
  });
  if (reply.ok) return reply;
  if (reply.status === 401) throw new Error("You are signed out. Sign in again in another tab, then try once more.");
  const { detail } = await reply.json();
  // A file's name keeps its case.
  throw new Error(/^[^:]*\.\w+: /.test(detail) ? detail : detail[0].toUpperCase() + detail.slice(1));
}

export async function post(url, body, headers) {
  return (await send(url, body, headers)).json();
}

export function toast(words, tone = "good") {
  const element = notice(words, tone);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS * (tone === "good" ? 1 : 2));
}

function notice(words, tone) {
  return Object.assign(document.createElement("p"), { className: `notice ${tone}`, textContent: words });
}

// Shows a reason under a form, in place of the last one.
export function refuse(form, reason) {
  form.querySelector(".refusal")?.remove();
  if (reason) form.append(Object.assign(notice(reason, "bad refusal"), { role: "alert" }));
}

// Runs `work` for a form, one at a time, and shows why it failed.
export async function attempt(form, work) {
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  refuse(form, "");
  try {
    await work();
  } catch (error) {
    if (!form.querySelector("textarea, select, input:not([type=hidden])")) return toast(error.message, "bad");
    refuse(form, error.message);
  } finally {
    form.ariaBusy = null;
  }
}

export function submit(form, submitter) {
  const { post: url, confirm: question, needs, lacking, done, then } = { ...form.dataset, ...submitter?.dataset };
  if (form.ariaBusy === "true") return;
  if (needs && !form.elements[needs].value.trim()) {
    form.elements[needs].focus();
    return refuse(form, lacking);
  }
  if (question && !confirm(question)) return;
  return attempt(form, async () => {
    const body = { ...bodyOf(form, submitter), ...(await extraFields.get(form)?.()) };
    const reply = await post(url, body, { "Idempotency-Key": ticket(form, body) });
    if (!("once" in form.dataset)) tickets.delete(form);
    if (submitter) rest(submitter, "acted");
    form.reset();
    guardingClicks(() => form.closest("dialog:not(.drawer)")?.close());
    form.dispatchEvent(new CustomEvent("wakeline:posted", { bubbles: true, detail: reply }));
    const said = [done, reply.note].filter(Boolean).join(" ");
    if (said) toast(said, reply.effect === "waiting" || reply.also_dropped?.length ? "warn" : "good");
    if (then) location.assign(then.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(reply[name])));
    else refresh();
  });
}

function ticket(form, body) {
  const text = JSON.stringify(body);
  if (tickets.get(form)?.text !== text) {
    tickets.set(form, { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  }
  return tickets.get(form).key;
}

function bodyOf(form, submitter) {
  const body = {};
  for (const field of form.elements) {
    const unchosen = field.type === "radio" ? !field.checked : field.matches("button") && field !== submitter;
    if (!field.name || unchosen || field.matches(":disabled") || field.value === "") continue;
    const path = field.name.split(".");
    const within = (object, part, place) => (object[part] ??= path[place + 1] === "0" ? [] : {});
    path.slice(0, -1).reduce(within, body)[path.at(-1)] = valueOf(field);
  }
  return body;
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.type === "number") return field.valueAsNumber;
  if (field.type === "datetime-local") return new Date(field.value).toISOString();
  return "json" in field.dataset ? JSON.parse(field.value) : field.value;
}

// The command box opens the session that it set going, or else shows the reply.
document.getElementById("ask")?.addEventListener("wakeline:posted", ({ detail }) => {
  if (detail.session) return location.assign(`/sessions/${encodeURIComponent(detail.session.session_id)}`);
  Object.assign(document.getElementById("reply"), { textContent: detail.reply, hidden: false });
});
