// Follows the feed from the page's `seq`, and keeps the `data-live` parts of the page current.
// The document hears `wakeline:event` for each envelope, `wakeline:live` for each live frame, and `wakeline:refreshing`
// and `wakeline:refreshed` around each new rendering. With those two, `hasMoved` says that it is of another URL.

import { morph, parse } from "./morph.js";
import { toast } from "./notices.js";
import { guardingClicks } from "./stray-clicks.js";

const HEARTBEAT_SECONDS = 10;
const REST_MS = 300;
const PROBE_MS = 5000;
const CUT_OFF = "The gateway does not answer. This page catches up when it does.";
const TONES = { Connecting: "warn", Live: "good", Disconnected: "", "Signed out": "bad" };

// A page that chose its session names it before anything is loaded again, so it stays there when a newer one starts.
if (document.body.dataset.url) history.replaceState(null, "", document.body.dataset.url + location.hash);

let wasLost = false;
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
    wasLost = true;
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
    wasLost = false;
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
    if (["SECRET_PURGED", "SESSION_FORGOTTEN", "CONTENT_FORGOTTEN"].includes(frame.type)) location.reload();
    if (!document.hidden) refresh();
  };
}

// A WebSocket does not say why it was refused, and a request does.
async function reconnect(failures) {
  const filters = new URLSearchParams(document.body.dataset.follows);
  filters.delete("live");
  const reply = failures > 1 && (await fetch(`/api/v1/events?limit=1&${cursor()}&${filters}`).catch(() => null));
  if (reply?.status === 401) show("Signed out");
  // The store was restored or the session forgotten, so the page shows events that are gone.
  else if ([404, 409].includes(reply?.status)) location.reload();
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

// A proxy answers with one of these for a gateway that is down.
export const isAnswer = (reply) => Boolean(reply) && ![502, 503, 504].includes(reply.status);
export const isCutOff = () => wasLost || !navigator.onLine;

// `page` is null when the gateway cannot give it, and `isRefused` if it said so itself.
async function request(url) {
  try {
    const reply = await fetch(url, { headers: { "Wakeline-Refresh": "1" } });
    return reply.ok ? { page: parse(await reply.text()) } : { page: null, isRefused: isAnswer(reply) };
  } catch {
    return { page: null };
  }
}

// Null when the gateway cannot give it. The next event or heartbeat brings another try.
export async function load(url) {
  return (await request(url)).page;
}

const address = () => location.pathname + location.search;
let renderings = 0;
let shown = address();

async function render({ isAsked = false } = {}) {
  const [url, turn] = [address(), ++renderings];
  const { page: fresh, isRefused } = await request(url);
  if (url !== address()) return;
  // The gateway's own page says what is wrong with the URL. With no gateway, loading would end on the browser's.
  if (!fresh && isAsked) return isRefused ? location.reload() : toast(CUT_OFF, "bad");
  if (!fresh || turn !== renderings) return;
  // Someone else has signed in from another tab, and this one would act in their name.
  const who = fresh.getElementById("who");
  if (who && !who.isEqualNode(document.getElementById("who"))) return location.reload();
  const detail = { fresh, hasMoved: url !== shown };
  shown = url;
  const update = () => {
    document.dispatchEvent(new CustomEvent("wakeline:refreshing", { detail }));
    for (const part of fresh.querySelectorAll("[data-live]")) {
      const old = document.getElementById(part.id);
      if (old) morph(old, part);
    }
    document.dispatchEvent(new CustomEvent("wakeline:refreshed", { detail }));
  };
  guardingClicks(update, { isAsked });
}

export const refresh = paced(render);

// Shows another URL of the same page, without loading it anew.
export function go(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  return render({ isAsked: true });
}

// False, and says so, when the gateway is not there to give another page.
export async function mayLeave() {
  const probe = () => fetch("/healthz", { cache: "no-store", signal: AbortSignal.timeout(PROBE_MS) }).catch(() => null);
  const isThere = !isCutOff() || isAnswer(await probe());
  if (!isThere) toast("The gateway does not answer, so you are still on this page.", "bad");
  return isThere;
}

addEventListener("popstate", () => render({ isAsked: true }));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
