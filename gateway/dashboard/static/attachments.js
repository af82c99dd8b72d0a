// Images for the goal: chosen, pasted or dropped. They are uploaded only with the goal, so a removed one is never stored.

import { extraFields, post } from "./actions.js";
import { refuse } from "./notices.js";

const PREVIEW_HEIGHT = 144;
const form = document.getElementById("ask");
const picker = document.getElementById("image-picker");
const list = document.getElementById("attachments");
const files = new WeakMap();

function attach(chosen) {
  const { maxCount, maxBytes } = picker.dataset;
  const reasons = [];
  for (const file of chosen) {
    if (file.size > Number(maxBytes)) {
      reasons.push(`${file.name} is over the limit of ${Number(maxBytes).toLocaleString("en")} bytes.`);
    } else if (list.children.length >= Number(maxCount)) {
      reasons.push(`${file.name} was not attached: a goal takes at most ${maxCount} images.`);
    } else {
      list.append(itemFor(file));
    }
  }
  refuse(form, reasons.join(" "));
}

function itemFor(file) {
  const item = document.getElementById("attachment").content.firstElementChild.cloneNode(true);
  files.set(item, file);
  item.querySelector("span").textContent = file.name;
  const remove = item.querySelector("button");
  remove.ariaLabel = `Remove ${file.name}`;
  remove.addEventListener("click", () => {
    item.remove();
    refuse(form, "");
  });
  preview(file, item.querySelector("canvas"));
  return item;
}

// A browser cannot draw every format that the server reads, so a file with no preview is still sent.
async function preview(file, canvas) {
  const bitmap = await createImageBitmap(file).catch(() => null);
  if (!bitmap) return;
  canvas.height = PREVIEW_HEIGHT;
  canvas.width = Math.min(Math.ceil((PREVIEW_HEIGHT * bitmap.width) / bitmap.height), 2 * PREVIEW_HEIGHT);
  canvas.getContext("2d").drawImage(bitmap, 0, 0, (PREVIEW_HEIGHT * bitmap.width) / bitmap.height, PREVIEW_HEIGHT);
  canvas.hidden = false;
  bitmap.close();
}

async function upload() {
  const images = [];
  for (const file of Array.from(list.children, (item) => files.get(item))) {
    const url = `${picker.dataset.url}?${new URLSearchParams({ name: file.name })}`;
    images.push(await post(url, await file.arrayBuffer(), { "Content-Type": "application/octet-stream" }));
  }
  return { images };
}

extraFields.set(form, upload);
form.addEventListener("reset", () => list.replaceChildren());
document.getElementById("attach").addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  attach(picker.files);
  picker.value = "";
});
form.addEventListener("paste", (event) => {
  const { files: pasted, types } = event.clipboardData;
  // An office program adds a picture of the text that was copied.
  if (!pasted.length || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  attach(pasted);
});
form.addEventListener("dragover", (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
});
form.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  attach(event.dataTransfer.files);
});
