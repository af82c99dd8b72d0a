// The transcript grows at both ends: later cards as events come, and earlier ones as the reader scrolls up.

import { go, load, paced } from "./live.js";
import { morph } from "./morph.js";
import { dropStored, replies } from "./replies.js";

const COOLDOWN_MS = 2000;
const NEAR_END_PX = 60;
const KEPT_CARDS = 600;

const transcript = document.getElementById("transcript");
const list = transcript.querySelector("ol");
const older = document.getElementById("older");
const latest = document.querySelector("#latest button");
let { before, after } = list.dataset;
let isFollowing = true;
let lastTop = 0;
let isLoadingOlder = false;
let hadPreview = "ready" in document.getElementById("tabs").dataset;

async function batch(query) {
  return (await load(`${transcript.dataset.source}?${query}`))?.firstElementChild;
}

function toEnd() {
  transcript.scrollTop = transcript.scrollHeight;
  lastTop = transcript.scrollTop;
}

const loadLater = paced(async () => {
  const later = await batch(`after=${after}`);
  if (!later) return;
  for (const card of [...later.children]) {
    const shown = document.getElementById(card.id);
    // A call that began closed opens when its result is an error or an image.
    if (shown && card.querySelector(":scope > details[open]")) shown.querySelector("details").open = true;
    if (shown) morph(shown, card);
    else list.append(card);
  }
  after = later.dataset.after;
  dropStored(Number(after));
  if (isFollowing) {
    if (!isLoadingOlder) forgetOldest();
    toEnd();
  }
  if ("more" in later.dataset) loadLater();
});

// A page that is left open all day would otherwise grow without end.
function forgetOldest() {
  if (list.childElementCount <= KEPT_CARDS) return;
  while (list.childElementCount > KEPT_CARDS) list.firstElementChild.remove();
  before = list.firstElementChild.dataset.seq;
  older.hidden = false;
}

async function loadOlder() {
  const isNearTop = transcript.clientHeight && transcript.scrollTop <= 2 * transcript.clientHeight;
  if (!before || isLoadingOlder || !isNearTop) return;
  isLoadingOlder = true;
  const earlier = await batch(`before=${before}`);
  if (earlier) prepend(earlier);
  setTimeout(() => {
    isLoadingOlder = false;
    loadOlder();
  }, COOLDOWN_MS);
}

function prepend(earlier) {
  // A call that is shown already has its result, and only moves to where it began.
  const cards = [...earlier.children].map((card) => document.getElementById(card.id) ?? card);
  const anchor = [...list.children].find((card) => !cards.includes(card)) ?? list;
  const top = anchor.getBoundingClientRect().top;
  for (const card of cards) card.classList.add("earlier");
  list.prepend(...cards);
  before = earlier.dataset.before;
  older.hidden = !before;
  transcript.scrollTop += anchor.getBoundingClientRect().top - top;
}

function showNewPreview() {
  const hasPreview = "ready" in document.getElementById("tabs").dataset;
  const inUse = "dialog[open], #events[hidden], #events textarea:not(:placeholder-shown)";
  const isBusy = !isFollowing || document.querySelector(inUse);
  if (hasPreview && !hadPreview && !isBusy) go(document.getElementById("tab-preview").href);
  hadPreview = hasPreview;
}

transcript.addEventListener("scroll", () => {
  if (!transcript.clientHeight) return;
  // Only a move up ends the following. The transcript may have grown since the scroll that this event reports.
  const isNearEnd = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < NEAR_END_PX;
  isFollowing = isNearEnd || (isFollowing && transcript.scrollTop >= lastTop);
  lastTop = transcript.scrollTop;
  latest.hidden = isFollowing;
  loadOlder();
});
latest.addEventListener("click", toEnd);
const resizes = new ResizeObserver(() => {
  if (isFollowing) toEnd();
  loadOlder();
});
resizes.observe(transcript);
resizes.observe(replies);

document.addEventListener("wakeline:refreshed", () => {
  loadLater();
  showNewPreview();
});

document.getElementById("preview").addEventListener("click", ({ target }) => {
  const frame = document.querySelector("#preview iframe");
  if (target.id === "reload") frame.replaceWith(frame.cloneNode());
});

const steering = document.querySelector("#steer form");
const showCall = () => (steering.querySelector("fieldset").disabled = steering.kind.value !== "inject_tool_call");
steering.addEventListener("change", showCall);
// The event comes before the fields are reset.
steering.addEventListener("reset", () => setTimeout(showCall));
showCall();
