// Pans and zooms `world` inside `port`.

const MARGIN = 28;
const [FURTHEST, NEAREST] = [0.01, 2];
// Below this scale titles cannot be read, and events are drawn as blocks of colour.
const LEGIBLE = 0.36;
const COMFORTABLE = 0.7;
const LABEL_PIXELS = 10;
const DRAG_PIXELS = 4;

export function camera(port, world) {
  let [x, y, scale] = [0, 0, 1];
  // What was last fitted stays fitted as the window or the plan changes, until the user moves.
  let fitted;

  function pan(dx, dy) {
    fitted = null;
    x += dx;
    y += dy;
    world.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    world.classList.toggle("far", scale < LEGIBLE);
    // In steps, because each new value restyles every event.
    world.style.setProperty("--label", `${LABEL_PIXELS * 1.25 ** Math.round(-Math.log(scale) / Math.log(1.25))}px`);
  }

  function zoom(factor, aroundX = port.clientWidth / 2, aroundY = port.clientHeight / 2) {
    const change = Math.min(Math.max(scale * factor, FURTHEST), NEAREST) / scale;
    scale *= change;
    pan((aroundX - x) * (1 - change), (aroundY - y) * (1 - change));
  }

  const fitting = (box) =>
    Math.min((port.clientWidth - 2 * MARGIN) / box.width, (port.clientHeight - 2 * MARGIN) / box.height, 1.1);

  function centre(box, wanted) {
    scale = Math.max(wanted, FURTHEST);
    x = port.clientWidth / 2 - (box.x + box.width / 2) * scale;
    y = port.clientHeight / 2 - (box.y + box.height / 2) * scale;
    pan(0, 0);
  }

  function fit(box) {
    centre(box, fitting(box));
    fitted = box;
  }

  const refit = (box) => fitted && fit(box);
  new ResizeObserver(() => port.isConnected && refit(fitted)).observe(port);

  /** Moves only if the box cannot be read where it is. */
  function reveal(box) {
    const [left, top] = [x + box.x * scale, y + box.y * scale];
    const inside =
      Math.min(left, top) >= 0 &&
      left + box.width * scale <= port.clientWidth &&
      top + box.height * scale <= port.clientHeight;
    if (!inside || scale < LEGIBLE) centre(box, Math.min(Math.max(scale, COMFORTABLE), fitting(box)));
  }

  port.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const { left, top } = port.getBoundingClientRect();
      // A pinch comes as small steps with Ctrl held, and some wheels count in lines.
      const speed = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002;
      zoom(Math.exp(-event.deltaY * speed), event.clientX - left, event.clientY - top);
    },
    { passive: false },
  );

  let held;
  port.addEventListener("pointerdown", (event) => (held = event.button ? null : event));
  port.addEventListener("pointermove", (event) => {
    if (!event.buttons || held?.pointerId !== event.pointerId) return;
    const [dx, dy] = [event.clientX - held.clientX, event.clientY - held.clientY];
    if (!port.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < DRAG_PIXELS) return;
    // With the pointer captured, the click that ends a drag goes to the port and selects nothing.
    port.setPointerCapture(event.pointerId);
    held = event;
    pan(dx, dy);
  });

  return { pan, zoom, reveal, fit, refit };
}
