// Pans and zooms a content element inside a viewport element, by pointer, by wheel or on request.

const MARGIN = 28;
const [MIN_SCALE, MAX_SCALE] = [0.01, 2];
// Below this scale titles cannot be read, so events are drawn as blocks of colour.
const MIN_READABLE_SCALE = 0.36;
const REVEAL_SCALE = 0.7;
const LABEL_PIXELS = 10;
const DRAG_THRESHOLD_PIXELS = 4;

export function createPanZoom(viewport, content) {
  let [x, y, scale] = [0, 0, 1];
  // The box that was last fitted is fitted again when the window or the plan changes, until the user pans or zooms.
  let fitted;

  function pan(dx, dy) {
    fitted = null;
    x += dx;
    y += dy;
    content.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    content.classList.toggle("zoomed-out", scale < MIN_READABLE_SCALE);
    // Frame titles keep a readable size on screen. The size changes in steps, because each change restyles every event.
    content.style.setProperty("--label", `${LABEL_PIXELS * 1.25 ** Math.round(-Math.log(scale) / Math.log(1.25))}px`);
  }

  function zoom(factor, aroundX = viewport.clientWidth / 2, aroundY = viewport.clientHeight / 2) {
    const change = Math.min(Math.max(scale * factor, MIN_SCALE), MAX_SCALE) / scale;
    scale *= change;
    pan((aroundX - x) * (1 - change), (aroundY - y) * (1 - change));
  }

  const scaleToFit = (box) =>
    Math.min((viewport.clientWidth - 2 * MARGIN) / box.width, (viewport.clientHeight - 2 * MARGIN) / box.height, 1.1);

  function centre(box, wanted) {
    scale = Math.max(wanted, MIN_SCALE);
    x = viewport.clientWidth / 2 - (box.x + box.width / 2) * scale;
    y = viewport.clientHeight / 2 - (box.y + box.height / 2) * scale;
    pan(0, 0);
  }

  function fit(box) {
    centre(box, scaleToFit(box));
    fitted = box;
  }

  const refit = (box) => fitted && fit(box);
  new ResizeObserver(() => viewport.isConnected && refit(fitted)).observe(viewport);

  /** Centres a box, unless it is already in view at a readable scale. */
  function reveal(box) {
    const [left, top] = [x + box.x * scale, y + box.y * scale];
    const inside =
      Math.min(left, top) >= 0 &&
      left + box.width * scale <= viewport.clientWidth &&
      top + box.height * scale <= viewport.clientHeight;
    if (!inside || scale < MIN_READABLE_SCALE) centre(box, Math.min(Math.max(scale, REVEAL_SCALE), scaleToFit(box)));
  }

  viewport.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const { left, top } = viewport.getBoundingClientRect();
      // Browsers report a pinch as small wheel steps with Ctrl held, and some wheels report lines instead of pixels.
      const speed = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002;
      zoom(Math.exp(-event.deltaY * speed), event.clientX - left, event.clientY - top);
    },
    { passive: false },
  );

  // The last event of each pointer that is down. One pointer pans, and two fingers also zoom.
  const pointers = new Map();
  const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  viewport.addEventListener("pointerdown", (event) => {
    if (event.isPrimary) pointers.clear();
    if (!event.button) pointers.set(event.pointerId, event);
  });
  for (const end of ["pointerup", "pointercancel"]) {
    viewport.addEventListener(end, ({ pointerId }) => pointers.delete(pointerId));
  }
  viewport.addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!event.buttons || !last) return;
    if (!viewport.hasPointerCapture(event.pointerId) && distance(event, last) < DRAG_THRESHOLD_PIXELS) return;
    // With the pointer captured, the click that ends a drag goes to the viewport and selects nothing.
    viewport.setPointerCapture(event.pointerId);
    const other = [...pointers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
    pointers.set(event.pointerId, event);
    const share = other ? 0.5 : 1;
    pan((event.clientX - last.clientX) * share, (event.clientY - last.clientY) * share);
    if (!other) return;
    const { left, top } = viewport.getBoundingClientRect();
    const [middleX, middleY] = [(event.clientX + other.clientX) / 2, (event.clientY + other.clientY) / 2];
    zoom((distance(event, other) || 1) / (distance(last, other) || 1), middleX - left, middleY - top);
  });

  return { pan, zoom, reveal, fit, refit };
}
