// Makes a part of the page like a newer rendering of it, and touches only what differs. So focus, typed text,
// scroll positions and whatever is open all stay. Elements are matched by id, and `data-keep` ones are left alone.

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dated = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });
const OWN_ATTRIBUTES = new Set(["open", "aria-busy", "autocomplete", "data-resting", "style"]);

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  localise(template.content);
  return template.content;
}

export function localise(root) {
  const today = new Date().toDateString();
  for (const element of root.querySelectorAll("time[data-clock]")) {
    const time = new Date(element.dateTime);
    element.textContent = (time.toDateString() === today ? clock : dated).format(time);
  }
}

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.hasAttribute("data-keep") && !old.isEqualNode(fresh)) {
    morphAttributes(old, fresh);
    morphChildren(old, fresh);
  }
}

function morphAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN_ATTRIBUTES.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function morphChildren(old, fresh) {
  const unused = Map.groupBy([...old.childNodes], keyOf);
  const pairs = [...fresh.childNodes].map((child) => [unused.get(keyOf(child))?.shift(), child]);
  for (const node of [...unused.values()].flat()) {
    if (!node.matches?.(".refusal, #toasts")) node.remove();
  }
  // Moving an element takes its focus away, so the others are moved around the one that has it.
  let previous = null;
  for (const [kept, child] of pairs) {
    const node = kept ?? child;
    const place = previous ? previous.nextSibling : old.firstChild;
    if (node !== place && !(kept && kept.contains(document.activeElement))) old.insertBefore(node, place);
    if (kept) morph(kept, child);
    previous = node;
  }
}

// A form is known by where it posts and an option by its value, so that neither becomes another one while it is in use.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const refusal = node.classList.contains("refusal");
  const purpose = node.getAttribute(node.matches("option") ? "value" : "data-post");
  return [node.nodeName, node.getAttribute("id"), purpose, refusal].join(" ");
}
