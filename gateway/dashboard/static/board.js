// Dragging and the keys. A drop only opens the move's dialog, in which the server says what it means or why not.

import "./graph.js";
import "./lines.js";
import { go, mayLeave } from "./live.js";
import { toast } from "./notices.js";

const STEPS = {
  h: [-1, 0], ArrowLeft: [-1, 0],
  l: [1, 0], ArrowRight: [1, 0],
  k: [0, -1], ArrowUp: [0, -1],
  j: [0, 1], ArrowDown: [0, 1],
};
const columns = () => [...document.querySelectorAll("[data-column]")];
const tickets = (root) => [...root.querySelectorAll(".ticket")];
const ticketOf = (task) => document.getElementById(`task-${task}`);
let carried = null;
let focused = null;

function carry(task, column) {
  carried = task && { task, to: column.dataset.column };
  document.getElementById("carrying").textContent = task ? `${task} is over ${column.ariaLabel}` : "";
  paint();
}

function paint() {
  for (const column of columns()) column.classList.toggle("target", column.dataset.column === carried?.to);
  for (const ticket of tickets(document)) ticket.classList.toggle("carried", ticket.dataset.task === carried?.task);
}

function drop() {
  const { task, to } = carried;
  carry(null);
  if (ticketOf(task)?.parentElement.dataset.column === to) return;
  const url = new URL(location);
  url.searchParams.set("move", task);
  url.searchParams.set("to", to);
  go(url);
}

function step(ticket, [across, down]) {
  if (carried) {
    const column = columns()[columns().findIndex((each) => each.dataset.column === carried.to) + across];
    column?.scrollIntoView({ block: "nearest", inline: "nearest" });
    return column && carry(carried.task, column);
  }
  if (!ticket) return tickets(document)[0]?.focus();
  const filled = columns().filter((column) => tickets(column).length);
  const there = tickets(filled[filled.indexOf(ticket.parentElement) + across] ?? ticket.parentElement);
  there[Math.min(tickets(ticket.parentElement).indexOf(ticket) + down, there.length - 1)]?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("input, select, textarea, dialog")) return;
  const ticket = target.closest(".ticket");
  if (STEPS[key] && (ticket || key.length === 1)) step(ticket, STEPS[key]);
  else if (carried && key === "Enter") drop();
  else if (carried && (key === " " || key === "Escape")) carry(null);
  else if (ticket && key === " ") carry(ticket.dataset.task, ticket.parentElement);
  else return;
  event.preventDefault();
});

document.addEventListener("dragstart", ({ target }) => {
  if (target.dataset?.task) carry(target.dataset.task, target.parentElement);
});
document.addEventListener("dragend", () => carry(null));
for (const name of ["dragenter", "dragover", "drop"]) {
  document.addEventListener(name, (event) => {
    const column = carried && event.target.closest?.("[data-column]");
    if (!column) return;
    event.preventDefault();
    if (column.dataset.column !== carried.to) carry(carried.task, column);
    if (name === "drop") drop();
  });
}

// A task that changes its column is a new element, and the focus follows it there.
document.addEventListener("focusin", ({ target }) => target.closest("dialog") || (focused = target.dataset.task));
document.addEventListener("wakeline:refreshed", () => {
  paint();
  if (document.activeElement === document.body) ticketOf(focused)?.focus({ preventScroll: true });
});

document.addEventListener("wakeline:event", ({ detail: { type, data } }) => {
  if (type === "PLAYBOOK_CURATED" && data.task_id && !data.problem) {
    toast(`Memory has learnt from ${data.task_id}. The Memory page shows what.`);
  }
});

const sessions = document.getElementById("sessions");
sessions.addEventListener("change", async () => ((await mayLeave()) ? sessions.submit() : sessions.reset()));
// Going back would otherwise bring this board with the other session still chosen above it.
addEventListener("pageshow", () => sessions.reset());
