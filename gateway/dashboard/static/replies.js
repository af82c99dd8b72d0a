// Shows in `#replies` what each model is writing, until the page shows the stored reply. With `data-task`, for one task.

const EXPIRY_MS = 10_000; // Without a frame for this long, the reply's worker is gone.
const ENDED_MS = 2000; // A call that was cancelled stores no reply.
const UNSEEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]/g;

export const replies = document.getElementById("replies");
const template = replies.querySelector("template").content.firstElementChild;
const shown = new Map();
const storedSteps = new Map();

// The page now shows the log up to `seq`.
export function dropStored(seq) {
  for (const [agent, reply] of shown) if (reply.storedAt <= seq) drop(agent);
}

function drop(agent) {
  clearTimeout(shown.get(agent)?.timer);
  shown.get(agent)?.card.remove();
  shown.delete(agent);
}

function dropAfter(agent, ms) {
  const reply = shown.get(agent);
  if (!reply) return;
  clearTimeout(reply.timer);
  reply.timer = setTimeout(drop, ms, agent);
}

function visible(text) {
  return text.replace(UNSEEN, (unseen) => `<U+${unseen.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}>`);
}

function show(frame) {
  const agent = frame.agent_id;
  if (!shown.has(agent)) shown.set(agent, { card: replies.appendChild(template.cloneNode(true)) });
  const reply = Object.assign(shown.get(agent), { step: frame.step, storedAt: undefined });
  reply.card.querySelector("b").textContent = frame.text ? "Writing" : "Thinking";
  reply.card.querySelector(".subject").textContent = agent;
  for (const kind of ["thinking", "text"]) {
    const part = reply.card.querySelector(`[data-part=${kind}]`);
    const text = (frame[`${kind}_offset`] ? "…" : "") + visible(frame[kind].trim());
    // Writing the same text again would undo the reader's selection.
    if (part.textContent !== text) part.textContent = text;
  }
  dropAfter(agent, EXPIRY_MS);
}

document.addEventListener("wakeline:live", ({ detail: frame }) => {
  const isOurs = [undefined, frame.task_id].includes(replies.dataset.task);
  if (!isOurs || frame.step <= storedSteps.get(frame.agent_id)) return;
  if (frame.ended) dropAfter(frame.agent_id, ENDED_MS);
  else if (frame.text || frame.thinking) show(frame);
  else drop(frame.agent_id);
});

document.addEventListener("wakeline:event", ({ detail: { type, data, seq } }) => {
  if (type === "agent.model_replied") storedSteps.set(data.agent_id, data.step);
  else if (type !== "agent.model_failed") return;
  const reply = shown.get(data.agent_id);
  if (reply?.step <= data.step) reply.storedAt = seq;
});
