import { toast } from "./notices.js";
import { dropStored } from "./replies.js";

document.addEventListener("wakeline:refreshed", () => dropStored(Infinity));

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  getSelection().selectAllChildren(target.previousElementSibling);
  // A page that is served over plain HTTP from another host has no clipboard, and the selection must do.
  await navigator.clipboard?.writeText(target.dataset.copy);
  toast(navigator.clipboard ? "Copied." : "The command is selected, for you to copy.");
});
