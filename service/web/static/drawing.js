// Draws a plan, and lights parts of it.

import { camera } from "./camera.js";
import { fill, h, svg } from "./dom.js";
import { layout } from "./layout.js";

export const STANDINGS = {
  question: "Needs you",
  held: "Held for review",
  doing: "Doing",
  ready: "Ready",
  blocked: "Waiting",
  done: "Done",
  abandoned: "Abandoned",
};

function curve(points) {
  const steps = points.slice(1).map(([x, y], index) => {
    const [fromX, fromY] = points[index];
    if (x >= fromX) return `C${(fromX + x) / 2},${fromY} ${(fromX + x) / 2},${y} ${x},${y}`;
    // Backwards: round the ends, and along the gap between them.
    const between = Math.abs(y - fromY) > 100 ? (fromY + y) / 2 : Math.max(y, fromY) + 42;
    const out = `C${fromX + 26},${fromY} ${fromX + 26},${between} ${fromX},${between}`;
    return `${out}H${x}C${x - 26},${between} ${x - 26},${y} ${x},${y}`;
  });
  return `M${points[0]}${steps.join("")}m-6,-4l6,4l-6,4`;
}

function card(event, box) {
  const style = { left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px`, height: `${box.height}px` };
  const label = STANDINGS[event.standing];
  const note = (event.standing === "doing" && event.agent) || event.ref;
  return h(
    `div.node.${box.parts.length ? "frame" : "card"}.${event.standing}.${event.parent ? "inner" : "outer"}`,
    { id: event.id, role: "option", title: event.title, "aria-label": `${event.title}, ${label}`, style },
    h("span.standing", h("i.dot"), label, note && h("span.note", note)),
    h("span.title", event.title),
  );
}

export function drawing(select) {
  const world = h("div.world");
  const port = h("div.port", { tabindex: 0, role: "listbox", "aria-label": "Events" }, world);
  const view = camera(port, world);
  let placed = layout([]);
  let [nodes, paths] = [[], []];
  const whole = () => ({ x: 0, y: 0, width: placed.width, height: placed.height });
  world.addEventListener("click", ({ target }) => select(target.closest(".node")?.id));

  function draw(events) {
    const byId = new Map(events.map((event) => [event.id, event]));
    placed = layout(events);
    nodes = [...placed.boxes.values()].map((box) => card(byId.get(box.id), box));
    paths = placed.edges.map((edge) => svg("path", { d: curve(edge.points) }));
    fill(world, nodes, fill(svg("svg", { width: placed.width, height: placed.height, "aria-hidden": "true" }), paths));
    view.refit(whole());
  }

  /** `lit` is a set of ids, or null to dim nothing. `carriers` are the events whose dependencies are in the chain. */
  function light({ selected, lit, carriers, matches }) {
    world.classList.toggle("focused", Boolean(lit || matches));
    for (const node of nodes) {
      node.ariaSelected = node.id === selected;
      node.classList.toggle("lit", Boolean(lit?.has(node.id)));
      node.classList.toggle("match", Boolean(matches?.has(node.id)));
    }
    placed.edges.forEach(({ from, to }, index) => {
      paths[index].classList.toggle("lit", Boolean(lit?.has(from) && carriers.has(to)));
      paths[index].classList.toggle("next", from === selected);
    });
    port.setAttribute("aria-activedescendant", selected ?? "");
  }

  /** The closest event in a direction, or the closest of `among` if any of them is drawn. */
  function towards(id, [dx, dy], among) {
    const from = placed.boxes.get(id);
    const all = [...placed.boxes.values()];
    if (!from) return all[0]?.id;
    const along = (box) => (box.x - from.x) * dx + (box.y - from.y) * dy;
    const cost = (box) => Math.abs(along(box)) + 3 * Math.abs((box.x - from.x) * dy + (box.y - from.y) * dx);
    const joined = all.filter((box) => among.includes(box.id));
    return (joined.length ? joined : all.filter((box) => along(box) > 0)).sort((a, b) => cost(a) - cost(b))[0]?.id;
  }

  return {
    port,
    draw,
    light,
    towards,
    pan: view.pan,
    zoom: view.zoom,
    fit: () => view.fit(whole()),
    reveal: (id) => placed.boxes.has(id) && view.reveal(placed.boxes.get(id)),
  };
}
