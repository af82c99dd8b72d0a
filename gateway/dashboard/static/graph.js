// Zoom and pan. The viewport scrolls, so touch and the arrow keys pan it with no help.

const DRAG_PIXELS = 4;
let dragged = false;

function zoom(viewport, factor) {
  const picture = viewport.firstElementChild;
  const before = Number(picture.style.zoom || 1);
  const [width, height] = ["width", "height"].map((name) => picture.getAttribute(name));
  const fit = Math.min(viewport.offsetWidth / width, viewport.offsetHeight / height);
  const after = Math.min(Math.max(factor === "fit" ? Math.min(fit, 1) : before * factor, 0.15), 3);
  const centre = (scrolled, size) => ((scrolled + size / 2) * after) / before - size / 2;
  const place = [centre(viewport.scrollLeft, viewport.clientWidth), centre(viewport.scrollTop, viewport.clientHeight)];
  picture.style.zoom = after;
  viewport.scrollTo(...place);
}

function pan(viewport, start) {
  const [left, top, held] = [viewport.scrollLeft, viewport.scrollTop, new AbortController()];
  const follow = ({ clientX, clientY }) => {
    dragged ||= Math.hypot(clientX - start.clientX, clientY - start.clientY) > DRAG_PIXELS;
    viewport.scrollTo(left + start.clientX - clientX, top + start.clientY - clientY);
  };
  start.preventDefault();
  viewport.focus({ preventScroll: true });
  addEventListener("mousemove", follow, { signal: held.signal });
  addEventListener("mouseup", () => held.abort(), { signal: held.signal });
}

document.addEventListener("mousedown", (event) => {
  const viewport = event.target.closest(".viewport");
  dragged = false;
  if (viewport && event.button === 0) pan(viewport, event);
});

function click(event) {
  const button = event.target.closest("[data-zoom]");
  if (button) zoom(button.closest(".graph").firstElementChild, button.dataset.zoom);
  // A pan that ends on a task does not open it.
  if (dragged && event.detail && event.target.closest(".viewport")) {
    event.preventDefault();
    event.stopPropagation();
  }
}

function wheel(event) {
  const viewport = event.ctrlKey && event.target.closest(".viewport");
  if (!viewport) return;
  event.preventDefault();
  zoom(viewport, Math.exp(-event.deltaY / 400));
}

document.addEventListener("click", click, true);
document.addEventListener("wheel", wheel, { passive: false });
document.addEventListener("keydown", ({ target, key, ctrlKey, metaKey }) => {
  const factor = { "+": 1.25, "=": 1.25, "-": 0.8, 0: "fit" }[key];
  if (factor && !ctrlKey && !metaKey && target.closest(".viewport")) zoom(target.closest(".viewport"), factor);
});
