// The graph view: filters, the drawing, and the panel beside it.

import { get, loader, poll } from "./api.js";
import { debounce, empty, failure, fill, h, neighbour, number } from "./dom.js";
import { STANDINGS, drawing } from "./drawing.js";
import { eventPanel, matchesPanel, overviewPanel } from "./event.js";
import { go, reflect, route } from "./route.js";

const POLL_MILLISECONDS = 2000;
const PAN_PIXELS = 120;
const ZOOM_STEP = 1.35;

export function graphView(root, project, signal) {
  let events;
  let chain;
  let shown = [];
  let last = {};

  const select = (id) => go({ event: id });
  const find = () => search.value !== (route().q ?? "") && go({ q: search.value, event: null }, { replace: true });
  const canvas = drawing(select);
  const search = h("input", {
    type: "search",
    placeholder: "Find an event",
    "aria-label": "Find an event",
    oninput: debounce(find, 120, signal),
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      find();
      step(1);
      canvas.port.focus();
    },
  });
  const filters = h("div.chips", { role: "group", "aria-label": "Statuses shown" });
  const notice = h("div.notice");
  const panel = h("aside.panel", { "aria-label": "Details" });
  const controls = h(
    "div.zoom",
    h("button", { "aria-label": "Zoom out", onclick: () => canvas.zoom(1 / ZOOM_STEP) }, "−"),
    h("button", { "aria-label": "Zoom in", onclick: () => canvas.zoom(ZOOM_STEP) }, "+"),
    h("button", { onclick: canvas.fit }, "Fit"),
  );
  fill(root, h("div.work", h("div.toolbar", search, filters), h("div.stage", canvas.port, controls, notice)), panel);

  const hidden = () => route().hide?.split(",") ?? [];

  function matches() {
    const words = route().q?.toLowerCase().split(/\s+/).filter(Boolean);
    if (!words?.length) return null;
    return shown.filter(({ id, title, ref, agent, tags }) => {
      const text = [title, ref, agent, ...tags].join(" ").toLowerCase();
      // An id is random digits, so only its start is meant, and never by its letter alone.
      return words.every((word) => text.includes(word) || (word.length > 1 && id.startsWith(word)));
    });
  }

  function chip([standing, label]) {
    const total = [...events.values()].filter((event) => event.standing === standing).length;
    const off = hidden().includes(standing);
    const onclick = () => go({ hide: `${off ? hidden().filter((one) => one !== standing) : [...hidden(), standing]}` });
    const attributes = { "aria-pressed": `${!off}`, "data-key": standing, onclick };
    return total ? h(`button.chip.${standing}`, attributes, h("i.dot"), label, h("b", number(total))) : null;
  }

  /** A frame stays for as long as one of its parts is shown. */
  function draw(refit) {
    const off = hidden();
    const kept = new Set([...events.values()].filter((event) => !off.includes(event.standing)));
    for (const event of kept) if (events.has(event.parent)) kept.add(events.get(event.parent));
    const wasEmpty = !shown.length;
    shown = [...events.values()].filter((event) => kept.has(event));
    canvas.draw(shown);
    fill(filters, Object.entries(STANDINGS).map(chip));
    if (refit || wasEmpty) canvas.fit();
    const nothing = events.size
      ? empty("Every event is filtered out", "Switch a status back on above.")
      : empty("No events yet", "Add one, or turn a Markdown outline into a plan.", 'treering add "The first step"');
    fill(notice, !shown.length && nothing);
  }

  function decorate() {
    if (!events) return;
    const found = matches();
    const selected = chain?.event?.id;
    const carriers = new Set(selected && [selected, ...chain.upstream]);
    const lit = selected && new Set(carriers);
    for (const id of carriers) if (events.get(id)?.parent) carriers.add(events.get(id).parent);
    canvas.light({ selected, lit, carriers, matches: found && new Set(found.map(({ id }) => id)) });
    if (chain) fill(panel, chain.error ? failure(chain.error) : eventPanel(chain, events));
    else fill(panel, found ? matchesPanel(found) : overviewPanel([...events.values()]));
  }

  function showChain(found) {
    const owner = found?.event?.project ?? project;
    if (signal.aborted) return;
    if (owner !== project) return go({ project: owner }, { replace: true });
    const moved = found?.event?.id !== chain?.event?.id;
    chain = found;
    decorate();
    if (!moved) return;
    panel.scrollTop = 0;
    canvas.reveal(chain?.event?.id);
  }

  const loadChain = loader(
    async () => (route().event ? get("/ui/data/event", { id: route().event, project }) : null),
    showChain,
    (error) => showChain({ error }),
  );
  const loadPlan = loader(
    () => get("/ui/data/plan", { project }),
    (plan) => {
      events = new Map(plan.events.map((event) => [event.id, event]));
      draw(false);
      decorate();
    },
    (error) => events || fill(notice, failure(error)),
  );
  const refresh = () => loadPlan().then(() => signal.aborted || chain?.error || loadChain());
  refresh();
  poll(refresh, POLL_MILLISECONDS, signal);

  function step(by) {
    const among = matches() ?? shown;
    const next = neighbour(
      among,
      among.findIndex(({ id }) => id === route().event),
      by,
    );
    if (next) select(next.id);
  }

  const arrow = (dx, dy) => (key) => {
    if (key.shiftKey) return canvas.pan(-dx * PAN_PIXELS, -dy * PAN_PIXELS);
    const id = route().event;
    const dependants = shown.filter((event) => event.depends_on.includes(id)).map((event) => event.id);
    const joined = dx > 0 ? dependants : dx < 0 ? (events?.get(id)?.depends_on ?? []) : [];
    select(canvas.towards(id, [dx, dy], joined) ?? id);
    canvas.port.focus();
  };

  return {
    update(now) {
      reflect(search, now.q);
      if (events && now.hide !== last.hide) draw(true);
      if (now.hide !== last.hide || now.q !== last.q) decorate();
      if (events && now.event !== last.event) loadChain();
      last = now;
    },
    keys: {
      ArrowLeft: arrow(-1, 0),
      ArrowRight: arrow(1, 0),
      ArrowUp: arrow(0, -1),
      ArrowDown: arrow(0, 1),
      j: () => step(1),
      k: () => step(-1),
      "+": () => canvas.zoom(ZOOM_STEP),
      "=": () => canvas.zoom(ZOOM_STEP),
      "-": () => canvas.zoom(1 / ZOOM_STEP),
      f: canvas.fit,
      Escape: () => go(route().event ? { event: null } : { q: null }),
    },
  };
}
