// The scrubber. The playhead moves at once, and the server renders one frame at a time for the latest position.

import { go } from "./live.js";

const BEAT_MS = 600;
const REACH_PX = { mouse: 12, pen: 12, touch: 22 };
const KEYS = {
  h: "back", ArrowLeft: "back",
  l: "forward", ArrowRight: "forward",
  k: "previous", j: "next",
  Home: "start", End: "end",
  " ": "play",
};
const [scrubber, now, play, player] = ["scrubber", "now", "play", "player"].map((id) => document.getElementById(id));
const shown = (name) => Number(now.dataset[name]);
let wanted = null;
let seeking = null;
let playing = null;
let pinned;
let revealed;

function paint() {
  player.style.setProperty("--at", `${(100 * scrubber.value) / Math.max(scrubber.max, 1)}%`);
}

function seek(position, lane) {
  scrubber.value = position;
  paint();
  wanted = scrubber.value;
  pinned = lane ?? pinned;
  return (seeking ??= catchUp());
}

async function catchUp() {
  while (wanted !== null) {
    const url = new URL(location);
    url.searchParams.delete("at");
    url.searchParams.set("position", wanted);
    if (pinned) url.searchParams.set("lane", pinned);
    else if (pinned === "") url.searchParams.delete("lane");
    wanted = null;
    await go(url, { replace: true });
  }
  seeking = null;
  settle();
}

// Makes the slider and the URL agree with the frame, unless another is on its way.
function settle() {
  const url = new URL(location);
  scrubber.max = shown("last");
  if (seeking || Number(url.searchParams.get("position") ?? shown("position")) !== shown("position")) return;
  scrubber.value = shown("position");
  scrubber.ariaValueText = now.innerText;
  paint();
  revealLane();
  if (!url.searchParams.has("position")) return;
  url.searchParams.delete("position");
  url.searchParams.set("at", now.dataset.at);
  history.replaceState(null, "", url);
}

// Only when the lane changes, so that a live session does not undo a person's scrolling.
function revealLane() {
  const lane = player.querySelector(".lane[aria-current]");
  if (lane.id === revealed) return;
  revealed = lane.id;
  const lanes = lane.parentElement;
  const lowest = lane.offsetTop + 2.5 * lane.offsetHeight - lanes.clientHeight;
  lanes.scrollTop = Math.max(Math.min(lanes.scrollTop, lane.offsetTop), lowest);
}

function pause() {
  playing = null;
  play.textContent = "Play";
}

// A beat moves a few events, or a hundredth of a long session, and never passes a mark.
async function start() {
  const run = (playing = {});
  play.textContent = "Pause";
  if (shown("position") === shown("last")) await seek(0);
  while (playing === run && shown("position") < shown("last")) {
    const stride = Math.max(3, Math.round(shown("last") / 100));
    const beat = new Promise((done) => setTimeout(done, BEAT_MS));
    await Promise.all([seek(Math.min(shown("position") + stride, shown("next"))), beat]);
  }
  if (playing === run) pause();
}

async function act(action) {
  if (action === "play") return playing ? pause() : start();
  pause();
  if (action === "previous" || action === "next") await seeking;
  const here = scrubber.valueAsNumber;
  seek({ back: here - 1, forward: here + 1, start: 0, end: shown("last") }[action] ?? shown(action));
}

// The fork is of the frame that was asked for last, and it stays that while the session goes on.
async function holdForFork() {
  pause();
  await seek(scrubber.value);
  const form = document.querySelector("#fork form");
  form.elements.at.value = form.querySelector("output").defaultValue = now.dataset.at;
  form.closest("dialog").showModal();
}

// The mark that is drawn under the pointer, or else the nearest one within reach.
function markAt(track, { target, clientX }, reach) {
  if (target.dataset.mark) return target;
  const { left } = track.getBoundingClientRect();
  const distance = (mark) => Math.abs(left + mark.x.baseVal.value - clientX);
  const near = [...track.querySelectorAll("[data-mark]")].filter((mark) => distance(mark) <= reach);
  return near.reverse().sort((one, other) => distance(one) - distance(other))[0];
}

function scrub(event) {
  const track = event.target.closest(".track");
  if (!track || event.button !== 0) return;
  const { left, width } = track.getBoundingClientRect();
  const reach = REACH_PX[event.pointerType] ?? REACH_PX.mouse;
  let mark = markAt(track, event, reach);
  const to = ({ clientX }) => {
    // A hand that trembles stays on its mark.
    if (Math.abs(clientX - event.clientX) > reach / 2) mark = null;
    seek(mark?.dataset.mark ?? Math.round(((clientX - left) / width) * shown("last")), track.dataset.track);
  };
  const held = new AbortController();
  pause();
  to(event);
  addEventListener("pointermove", to, { signal: held.signal });
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => held.abort(), { signal: held.signal });
}

document.addEventListener("click", (event) => {
  const [button, link] = ["[data-seek]", "[data-lane]"].map((selector) => event.target.closest(selector));
  if (button) act(button.dataset.seek);
  if (event.target.closest("[data-fork]")) holdForFork();
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  seek(scrubber.value, link.dataset.lane);
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!KEYS[key] || event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
  if ((key === " " && target.closest("button, summary")) || (key.length > 1 && target.closest(".pane"))) return;
  event.preventDefault();
  act(KEYS[key]);
});

scrubber.addEventListener("input", () => {
  pause();
  seek(scrubber.value);
});
player.addEventListener("pointerdown", scrub);
document.addEventListener("wakeline:refreshed", settle);
settle();
