import { dropStored } from "./replies.js";

document.addEventListener("wakeline:refreshed", () => dropStored(Infinity));
