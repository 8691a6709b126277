// Renders a plan's events and dependencies on a surface that pans and zooms, and highlights a selection.

import { h, setChildren, svg } from "./dom.js";
import { layoutGraph } from "./graph-layout.js";
import { createPanZoom } from "./pan-zoom.js";

export const STATUS_LABELS = {
  question: "Needs you",
  held: "Held for review",
  doing: "Doing",
  ready: "Ready",
  blocked: "Waiting",
  deferred: "Deferred",
  done: "Done",
  abandoned: "Abandoned",
};

/** Returns the SVG path data of an edge through the points, with an arrowhead at the end. */
function edgePath(points) {
  const steps = points.slice(1).map(([x, y], index) => {
    const [fromX, fromY] = points[index];
    if (x >= fromX) return `C${(fromX + x) / 2},${fromY} ${(fromX + x) / 2},${y} ${x},${y}`;
    // A segment that runs from right to left turns at both ends and passes between them, or below if they are level.
    const between = Math.abs(y - fromY) > 100 ? (fromY + y) / 2 : Math.max(y, fromY) + 42;
    const out = `C${fromX + 26},${fromY} ${fromX + 26},${between} ${fromX},${between}`;
    return `${out}H${x}C${x - 26},${between} ${x - 26},${y} ${x},${y}`;
  });
  return `M${points[0]}${steps.join("")}m-6,-4l6,4l-6,4`;
}

function eventNode(event, box) {
  const style = { left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px`, height: `${box.height}px` };
  const label = STATUS_LABELS[event.standing];
  const note = (event.standing === "doing" && event.agent) || event.ref;
  return h(
    `div.node.${box.parts.length ? "frame" : "card"}.${event.standing}.${event.parent ? "inner" : "outer"}`,
    { id: event.id, role: "option", title: event.title, "aria-label": `${event.title}, ${label}`, style },
    h(
      "span.standing",
      h("i.dot"),
      label,
      event.challenged && h("span.tag.conflicts", "challenged"),
      note && h("span.note", note),
    ),
    h("span.title", event.title),
  );
}

export function createGraphCanvas(onSelect) {
  const content = h("div.canvas");
  const viewport = h("div.viewport", { tabindex: 0, role: "listbox", "aria-label": "Events" }, content);
  const panZoom = createPanZoom(viewport, content);
  let layout = layoutGraph([]);
  let [nodes, paths] = [[], []];
  const bounds = () => ({ x: 0, y: 0, width: layout.width, height: layout.height });
  content.addEventListener("click", ({ target }) => onSelect(target.closest(".node")?.id));

  function draw(events) {
    const byId = new Map(events.map((event) => [event.id, event]));
    layout = layoutGraph(events);
    nodes = [...layout.boxes.values()].map((box) => eventNode(byId.get(box.id), box));
    paths = layout.edges.map((edge) => svg("path", { d: edgePath(edge.points) }));
    setChildren(
      content,
      nodes,
      setChildren(svg("svg", { width: layout.width, height: layout.height, "aria-hidden": "true" }), paths),
    );
    panZoom.refit(bounds());
  }

  /**
   * Highlights the ids in `chain`, outlines those in `matches`, and dims the rest if either set is given.
   * An edge is highlighted if it runs from an event in `chain` to one in `edgeTargets`.
   */
  function highlight({ selected, chain, edgeTargets, matches }) {
    content.classList.toggle("dimmed", Boolean(chain || matches));
    for (const node of nodes) {
      node.ariaSelected = node.id === selected;
      node.classList.toggle("highlighted", Boolean(chain?.has(node.id)));
      node.classList.toggle("match", Boolean(matches?.has(node.id)));
    }
    layout.edges.forEach(({ from, to }, index) => {
      paths[index].classList.toggle("highlighted", Boolean(chain?.has(from) && edgeTargets.has(to)));
      paths[index].classList.toggle("outgoing", from === selected);
    });
    viewport.setAttribute("aria-activedescendant", selected ?? "");
  }

  /** Returns the id of the nearest of the `preferred` events that is drawn, or else of the nearest in the direction. */
  function nearestEvent(id, [dx, dy], preferred) {
    const from = layout.boxes.get(id);
    const all = [...layout.boxes.values()];
    if (!from) return all[0]?.id;
    const along = (box) => (box.x - from.x) * dx + (box.y - from.y) * dy;
    const cost = (box) => Math.abs(along(box)) + 3 * Math.abs((box.x - from.x) * dy + (box.y - from.y) * dx);
    const candidates = all.filter((box) => preferred.includes(box.id));
    return (candidates.length ? candidates : all.filter((box) => along(box) > 0)).sort((a, b) => cost(a) - cost(b))[0]
      ?.id;
  }

  return {
    viewport,
    draw,
    highlight,
    nearestEvent,
    pan: panZoom.pan,
    zoom: panZoom.zoom,
    fit: () => panZoom.fit(bounds()),
    reveal: (id) => layout.boxes.has(id) && panZoom.reveal(layout.boxes.get(id)),
  };
}
