// The Graph view: a search field, status filters, the graph canvas and the side panel.

import { createLoader, get, poll } from "./api.js";
import { adjacentItem, debounce, emptyState, errorState, formatNumber, h, setChildren, sidePanel } from "./dom.js";
import { STATUS_LABELS, createGraphCanvas } from "./graph-canvas.js";
import { eventPanel, historySections, matchesPanel, overviewPanel } from "./graph-panels.js";
import { currentRoute, navigate, syncField } from "./router.js";

const POLL_MILLISECONDS = 2000;
const PAN_PIXELS = 120;
const ZOOM_STEP = 1.35;

export function graphView(root, project, signal) {
  let events;
  let chain;
  let shown = [];
  let last = {};

  const select = (id) => navigate({ event: id });
  const find = () =>
    search.value !== (currentRoute().q ?? "") && navigate({ q: search.value, event: null }, { replace: true });
  const canvas = createGraphCanvas(select);
  const search = h("input", {
    type: "search",
    placeholder: "Find an event",
    "aria-label": "Find an event",
    oninput: debounce(find, 120, signal),
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      find();
      step(1);
      canvas.viewport.focus();
    },
  });
  const filters = h("div.chips", { role: "group", "aria-label": "Statuses shown" });
  const notice = h("div.notice");
  const panel = sidePanel("Details");
  const history = h("div");
  const controls = h(
    "div.zoom",
    h("button", { "aria-label": "Zoom out", onclick: () => canvas.zoom(1 / ZOOM_STEP) }, "−"),
    h("button", { "aria-label": "Zoom in", onclick: () => canvas.zoom(ZOOM_STEP) }, "+"),
    h("button", { onclick: canvas.fit }, "Fit"),
  );
  setChildren(
    root,
    h("div.work", h("div.toolbar", search, filters), h("div.canvas-area", canvas.viewport, controls, notice)),
    panel,
  );

  const hidden = () => currentRoute().hide?.split(",") ?? [];

  function matches() {
    const words = currentRoute().q?.toLowerCase().split(/\s+/).filter(Boolean);
    if (!words?.length) return null;
    return shown.filter(({ id, title, ref, agent, tags }) => {
      const text = [title, ref, agent, ...tags].join(" ").toLowerCase();
      // Ids are a letter and random digits, so only a prefix of two or more characters counts as a match.
      return words.every((word) => text.includes(word) || (word.length > 1 && id.startsWith(word)));
    });
  }

  function filterChip([standing, label]) {
    const total = [...events.values()].filter((event) => event.standing === standing).length;
    const off = hidden().includes(standing);
    const onclick = () =>
      navigate({ hide: `${off ? hidden().filter((one) => one !== standing) : [...hidden(), standing]}` });
    const attributes = { "aria-pressed": `${!off}`, "data-key": standing, onclick };
    return total ? h(`button.chip.${standing}`, attributes, h("i.dot"), label, h("b", formatNumber(total))) : null;
  }

  /** Draws the events that pass the status filters. A frame is drawn as long as any of its parts is. */
  function draw(refit) {
    const off = hidden();
    const kept = new Set([...events.values()].filter((event) => !off.includes(event.standing)));
    for (const event of kept) if (events.has(event.parent)) kept.add(events.get(event.parent));
    const wasEmpty = !shown.length;
    shown = [...events.values()].filter((event) => kept.has(event));
    canvas.draw(shown);
    setChildren(filters, Object.entries(STATUS_LABELS).map(filterChip));
    if (refit || wasEmpty) canvas.fit();
    const placeholder = events.size
      ? emptyState("Every event is filtered out", "Switch a status back on above.")
      : emptyState(
          "No events yet",
          "Add one, or turn a Markdown outline into a plan.",
          'treering add "The first step"',
        );
    setChildren(notice, !shown.length && placeholder);
  }

  function showSelection() {
    if (!events) return;
    const found = matches();
    const selected = chain?.event?.id;
    const edgeTargets = new Set(selected && [selected, ...chain.upstream]);
    const chainIds = selected && new Set([...edgeTargets, ...chain.decisions.map(({ id }) => id)]);
    // A part also waits for the dependencies of the frames around it.
    for (const id of edgeTargets) if (events.get(id)?.parent) edgeTargets.add(events.get(id).parent);
    canvas.highlight({ selected, chain: chainIds, edgeTargets, matches: found && new Set(found.map(({ id }) => id)) });
    if (selected) setChildren(panel, eventPanel(chain, history, events));
    else setChildren(panel, chain ? errorState(chain.error) : found ? matchesPanel(found) : overviewPanel(events));
  }

  function showChain(found) {
    const owner = found?.event?.project ?? project;
    if (signal.aborted) return;
    if (owner !== project) return navigate({ project: owner }, { replace: true });
    const moved = found?.event?.id !== chain?.event?.id;
    chain = found;
    showSelection();
    if (!moved) return;
    panel.scrollTop = 0;
    setChildren(history);
    canvas.reveal(chain?.event?.id);
    loadHistory();
  }

  let selections = 0;
  const loadHistory = createLoader(
    async () => {
      const id = chain?.event?.id;
      // The count makes each answer differ from the last, since the element has been emptied meanwhile.
      return id && { selection: ++selections, ...(await get("/ui/data/commits", { id, project })) };
    },
    (found) => setChildren(history, found && historySections(found)),
    () => setChildren(history),
  );

  const loadChain = createLoader(
    async () => (currentRoute().event ? get("/ui/data/event", { id: currentRoute().event, project }) : null),
    showChain,
    (error) => showChain({ error }),
  );
  const loadPlan = createLoader(
    () => get("/ui/data/plan", { project }),
    (plan) => {
      events = new Map(plan.events.map((event) => [event.id, event]));
      draw(false);
      showSelection();
    },
    (error) => events || setChildren(notice, errorState(error)),
  );
  const refresh = () => loadPlan().then(() => signal.aborted || Promise.all([loadChain(), loadHistory.retry()]));
  refresh();
  poll(refresh, POLL_MILLISECONDS, signal);

  function step(by) {
    const among = matches() ?? shown;
    const next = adjacentItem(
      among,
      among.findIndex(({ id }) => id === currentRoute().event),
      by,
    );
    if (next) select(next.id);
  }

  const arrow = (dx, dy) => (key) => {
    if (key.shiftKey) return canvas.pan(-dx * PAN_PIXELS, -dy * PAN_PIXELS);
    const id = currentRoute().event;
    const dependants = shown.filter((event) => event.depends_on.includes(id)).map((event) => event.id);
    const linked = dx > 0 ? dependants : dx < 0 ? (events?.get(id)?.depends_on ?? []) : [];
    select(canvas.nearestEvent(id, [dx, dy], linked) ?? id);
    canvas.viewport.focus();
  };

  return {
    update(now) {
      syncField(search, now.q);
      if (events && now.hide !== last.hide) draw(true);
      if (now.hide !== last.hide || now.q !== last.q) showSelection();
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
      Escape: () => navigate(currentRoute().event ? { event: null } : { q: null }),
    },
  };
}
