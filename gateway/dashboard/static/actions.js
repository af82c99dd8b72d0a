// Sends a form that has `data-post` to the API, as JSON. Empty fields are left out.
//   data-confirm  a question to ask first       data-done  words to show afterwards (a button's own come first)
//                 With a field named `reason`, it asks for that too.
//   data-then     a URL to open afterwards, with {names} from the reply
//   data-once     sending the same again records nothing, even after it succeeded
//   data-needs    on a button: the name of a field that must not be blank, and `data-lacking` is what to say if it is
//   data-json     on a field: its value is JSON. A name such as `call.tool` makes a nested object,
//                 and `items.0.goal` a list.
// The form then hears `wakeline:posted`, with the reply and the `body` sent, and is emptied unless that is cancelled.

import { clearing, currentCopy, fieldsOf, handBackLost, keep } from "./drafts.js";
import { mayLeave, refresh } from "./live.js";
import { confirmed, refuse, toast, withCode } from "./notices.js";
import { guardingClicks, rest } from "./stray-clicks.js";

const NO_ANSWER = "The gateway does not answer. Is `wakeline up` still running?";
// By form, its last body and that body's Idempotency-Key. They are kept until it succeeds, as a reply may be lost.
const tickets = new WeakMap();
// By form, an async function that gives more fields for its body.
export const extraFields = new WeakMap();

// The sign-in leaves the key in the fragment. Storage, unlike a cookie, belongs to one port.
if (location.hash.startsWith("#key=")) {
  localStorage.setItem("key", location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname + location.search);
}

// Signing out leaves neither the key nor a draft to the next person.
document.getElementById("identity").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!(await mayLeave())) return;
  localStorage.removeItem("key");
  sessionStorage.clear();
  event.target.submit();
});

// `field` is the name of the field at fault, if one is. The message then starts with `subject`, a guess at its label.
function refusal({ detail, field, subject }) {
  return Object.assign(new Error(detail), { field, subject });
}

export function cutOff() {
  throw new Error(NO_ANSWER);
}

// Throws an Error whose message is fit to show.
export async function send(url, body, headers = {}) {
  const reply = await fetch(url, {
    method: "POST",
    headers: { "Content-Type": "application/json", "Wakeline-Key": localStorage.getItem("key") ?? "", ...headers },
    body: body instanceof ArrayBuffer ? body : JSON.stringify(body),
  }).catch(cutOff);
  if (reply.ok) return reply;
  if (reply.status === 401) throw new Error("You are signed out. Sign in again in another tab, then try once more.");
  const problem = await reply.json().catch(() => null);
  if (problem?.detail) throw refusal(problem);
  throw new Error(reply.status < 500 ? `A server on the way to the gateway refused this (${reply.status}).` : NO_ANSWER);
}

export async function post(url, body, headers) {
  return (await send(url, body, headers)).json().catch(cutOff);
}

function labelOf(field) {
  return field.ariaLabel ?? field.labels[0]?.firstChild.textContent.replace(/ \(.*|,.*/s, "").trim();
}

function showFailure(form, { message, field: name, subject }) {
  const fields = fieldsOf(form);
  const field = name && fields.find((each) => `${name}.`.startsWith(`${each.name || each.dataset.lines}.`));
  const label = field && labelOf(field);
  const words = label ? `${label.replace(/\?.*/, "")}${message.slice(subject.length)}` : message;
  if (!form.isConnected) handBackLost(fields);
  if (!fields.length || !form.checkVisibility()) return toast(words, "bad");
  refuse(form, words);
  if (!field) return;
  field.closest("details")?.setAttribute("open", "");
  field.focus();
}

// Runs `work` for a form, and shows why it failed.
async function attempt(form, work) {
  form.ariaBusy = "true";
  refuse(form, "");
  try {
    await work();
  } catch (error) {
    // With no answer it may have arrived, so its draft stays marked as sent.
    if (error.message !== NO_ANSWER) keep(currentCopy(form));
    showFailure(currentCopy(form), error);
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
  if (question && !confirmed(question, form.elements.reason)) return;
  const clear = clearing(form);
  return attempt(form, async () => {
    const body = { ...bodyOf(form, submitter), ...(await extraFields.get(form)?.()) };
    const reply = await post(url, body, { "Idempotency-Key": ticket(form, body) });
    if (!("once" in form.dataset)) tickets.delete(form);
    if (submitter) rest(submitter, "acted");
    const posted = new CustomEvent("wakeline:posted", { bubbles: true, cancelable: true, detail: reply });
    if (form.dispatchEvent(Object.assign(posted, { body }))) clear();
    guardingClicks(() => form.closest("dialog:not(.drawer)")?.close());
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
  try {
    return "json" in field.dataset ? JSON.parse(field.value) : field.value;
  } catch {
    throw refusal({ detail: ": it is not valid JSON.", field: field.name, subject: "" });
  }
}

// The command box opens the session that it set going. Otherwise it shows the reply, and keeps the repository and the
// options, and also the words if they were not understood or have been changed since.
document.getElementById("ask")?.addEventListener("wakeline:posted", (event) => {
  const { detail, body, target: form } = event;
  if (detail.session) return location.assign(`/sessions/${encodeURIComponent(detail.session.session_id)}`);
  event.preventDefault();
  if (detail.intent && form.elements.text.value === body.text) form.elements.text.value = "";
  keep(form);
  const words = detail.reply.replace(/or name the intent\.$/, "or press Start session.");
  Object.assign(document.getElementById("reply"), { hidden: false }).replaceChildren(...withCode(words));
});
