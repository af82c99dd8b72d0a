// Follows the feed from the page's `seq`, and keeps the `data-live` parts of the page current.
// The document hears `wakeline:event` for each envelope, `wakeline:live` for each live frame, and `wakeline:refreshed`
// after each new rendering.

import { morph, parse } from "./morph.js";
import { guardingClicks } from "./stray-clicks.js";

const HEARTBEAT_SECONDS = 10;
const REST_MS = 300;
const TONES = { Connecting: "warn", Live: "good", Disconnected: "", "Signed out": "bad" };

// A page that chose its session names it before anything is loaded again, so it stays there when a newer one starts.
if (document.body.dataset.url) history.replaceState(null, "", document.body.dataset.url + location.hash);

let seq = Number(document.body.dataset.seq);
const cursor = () => `after=${seq}&log_id=${document.body.dataset.log}`;

export function follow(failures = 0) {
  const query = `${cursor()}&heartbeat=${HEARTBEAT_SECONDS}&${document.body.dataset.follows}`;
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/v1/ws/events?${query}`);
  let silence;
  const lost = () => {
    clearTimeout(silence);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    show("Disconnected");
    setTimeout(() => reconnect(failures + 1), Math.min(500 * 2 ** failures, 10_000));
  };
  const onFrame = () => {
    clearTimeout(silence);
    silence = setTimeout(lost, 3000 * HEARTBEAT_SECONDS);
  };
  show("Connecting");
  onFrame();
  socket.onclose = lost;
  socket.onopen = () => {
    show("Live");
    if (failures) refresh();
    failures = 0;
  };
  socket.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    onFrame();
    if (frame.type === "live") return document.dispatchEvent(new CustomEvent("wakeline:live", { detail: frame }));
    seq = frame.seq;
    if (frame.type !== "heartbeat") document.dispatchEvent(new CustomEvent("wakeline:event", { detail: frame }));
    // What is on the page may hold the secret.
    if (frame.type === "SECRET_PURGED") location.reload();
    if (!document.hidden) refresh();
  };
}

// A WebSocket does not say why it was refused, and a request does.
async function reconnect(failures) {
  const reply = failures > 1 && (await fetch(`/api/v1/events?limit=1&${cursor()}`).catch(() => null));
  if (reply?.status === 401) show("Signed out");
  // The store was restored, so the page shows events that are gone.
  else if (reply?.status === 409) location.reload();
  else follow(failures);
}

function show(state) {
  for (const element of document.querySelectorAll("#connection, [data-connection]")) {
    element.textContent = state;
    element.className = `state ${TONES[state]}`;
  }
}

// Runs `work` once at a time, with a rest between runs. Calls that come meanwhile share the next run.
export function paced(work) {
  let rested = Promise.resolve();
  let next = null;
  return () => {
    if (next) return next;
    const run = rested.then(() => {
      next = null;
      return work();
    });
    rested = run.catch(() => {}).then(() => new Promise((done) => setTimeout(done, REST_MS)));
    return (next = run);
  };
}

// Null when the gateway cannot give it. The next event or heartbeat brings another try.
export async function load(url) {
  try {
    const reply = await fetch(url, { headers: { "Wakeline-Refresh": "1" } });
    return reply.ok ? parse(await reply.text()) : null;
  } catch {
    return null;
  }
}

let renderings = 0;

// False when the page could not be loaded.
async function render({ isAsked = false } = {}) {
  const [url, turn] = [location.href, ++renderings];
  const fresh = await load(url);
  if (!fresh || url !== location.href || turn !== renderings) return Boolean(fresh);
  const update = () => {
    for (const part of fresh.querySelectorAll("[data-live]")) {
      const old = document.getElementById(part.id);
      if (old) morph(old, part);
    }
    document.dispatchEvent(new CustomEvent("wakeline:refreshed"));
  };
  guardingClicks(update, { isAsked });
  return true;
}

export const refresh = paced(render);

// Shows another URL of the same page, without loading it anew.
export async function go(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  if (!(await render({ isAsked: true }))) location.reload();
}

addEventListener("popstate", () => render({ isAsked: true }));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
