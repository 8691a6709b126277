// The Memories view: filters by lifecycle stage, a searchable list, and a panel for the selected memory.

import { createLoader, get, onReturn, poll } from "./api.js";
import { endedLabel, kindLabel, projectTag, reachTags, ruleTag, sharedTag } from "./cards.js";
import {
  adjacentItem,
  debounce,
  emptyState,
  errorState,
  formatNumber,
  h,
  relativeTime,
  setChildren,
  sidePanel,
} from "./dom.js";
import { scopeSelect } from "./forms.js";
import { memoryPanel } from "./memory-panel.js";
import { currentRoute, navigate, recordUrl, routeUrl, syncField } from "./router.js";

// The label and description of each filter. The service calls a filter a `shelf`.
const FILTERS = {
  current: ["All current", "Everything that holds today"],
  learnt: ["From sessions", "Learnt from what was said in a session"],
  turns: ["Raw turns", "What was said in sessions, as it was said"],
  commits: ["Commits", "The repository's imported history"],
  sprout: ["Sprout", "In its first week"],
  green: ["Green", "Confidence from 0.8"],
  yellow: ["Yellow", "Confidence from 0.5"],
  fading: ["Fading", "Confidence from 0.3"],
  withered: ["Withered", "About to be archived"],
  soil: ["Soil", "Archived: in no pack until it is restored"],
  conflicts: ["Conflicts", "Seems to contradict another memory"],
  superseded: ["Superseded", "Replaced or withdrawn"],
};
const KINDS = ["fact", "decision", "constraint", "preference", "lesson", "note"];
const [PAGE_SIZE, MAX_ROWS] = [100, 1000];
const POLL_MILLISECONDS = 5000;

const row = (memory, scope) =>
  h(
    `a.row.${memory.shelves[0]}`,
    { href: recordUrl(memory.id), "data-key": memory.id },
    memory.heading && h("b", memory.heading),
    h("span.text", memory.text),
    h(
      "span.about",
      memory.kind !== "commit" && h("span.standing", h("i.dot"), memory.shelves[0]),
      h("span", kindLabel(memory)),
      memory.kind === "commit" && !memory.current && h("span.tag.conflicts", endedLabel(memory)),
      ruleTag(memory),
      reachTags(memory),
      memory.confirmed && memory.kind !== "commit" && h("span", "✓ confirmed"),
      memory.shelves.includes("learnt") && h("span", "from a session"),
      memory.shelves.includes("conflicts") && h("span.tag.conflicts", "conflict"),
      sharedTag(memory),
      projectTag(memory.project, scope === "all"),
      relativeTime(memory.created_at),
    ),
  );

const divider = (memory, previous) =>
  memory.kind === "turn" && previous && previous.kind !== "turn" && h("h3.divider", "Raw turns");

export function memoriesView(root, project, signal) {
  let limit = PAGE_SIZE;
  let last;
  let opened; // the route's name for the memory that the panel shows
  const search = h("input", {
    type: "search",
    placeholder: "Search by meaning or keyword",
    "aria-label": "Search memories",
    oninput: debounce(() => navigate({ q: search.value.trim() }, { replace: true }), 200, signal),
    onkeydown: async (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      navigate({ q: search.value.trim() }, { replace: true });
      await loadList();
      if (!signal.aborted) step(1);
    },
  });
  const kind = h(
    "select",
    { "aria-label": "Kind", onchange: () => navigate({ kind: kind.value }) },
    h("option", { value: "" }, "Every kind"),
    KINDS.map((name) => h("option", name)),
  );
  const scope = scopeSelect(() => navigate({ scope: scope.value }));
  const filters = h("nav.stage-filters", { "aria-label": "Stages" });
  const list = h("div.rows");
  const panel = sidePanel("Details");
  setChildren(root, filters, h("div.work", h("div.toolbar", search, kind, scope), list), panel);

  function markSelected() {
    for (const one of list.querySelectorAll(".row"))
      one.ariaCurrent = one.dataset.key === currentRoute().memory || null;
  }

  function showList({ counts, rows, criteria }) {
    const { shelf = "current", q, kind, scope } = criteria;
    const filterLink = ([name, [label, meaning]]) => {
      const href = routeUrl({ view: "memories", q, kind, scope, shelf: name });
      const attributes = { href, title: meaning, "data-key": name, "aria-current": name === shelf && "true" };
      return h(`a.line.${name}`, attributes, h("i.dot"), label, h("b", formatNumber(counts[name] ?? 0)));
    };
    const rest = (counts[shelf] ?? 0) - rows.length;
    const more = () => {
      limit = Math.min(2 * limit, MAX_ROWS);
      loadList();
    };
    const placeholder =
      q || kind
        ? emptyState("No memory matches", "Try other words, another kind, another stage or all projects.")
        : shelf === "current"
          ? emptyState("No memories yet", "Agents add them as they work, and so can you.", 'treering remember "A fact"')
          : emptyState("Nothing here", `${FILTERS[shelf].join(": ")}.`);
    setChildren(filters, Object.entries(FILTERS).map(filterLink));
    setChildren(
      list,
      rows.length ? rows.map((memory, index) => [divider(memory, rows[index - 1]), row(memory, scope)]) : placeholder,
      rest > 0 &&
        h(
          "p.more.muted",
          `${formatNumber(rest)} more. `,
          limit < MAX_ROWS ? h("button", { onclick: more }, "Show more") : "Search to find them.",
        ),
    );
    markSelected();
  }

  const loadList = createLoader(
    async () => {
      const { shelf, kind, scope, q } = currentRoute();
      const criteria = { shelf, kind, scope, q: q?.trim() };
      return { criteria, ...(await get("/ui/data/memories", { project, limit, ...criteria })) };
    },
    showList,
    (error) => setChildren(list, errorState(error)),
  );
  function showMemory({ id, details }) {
    const advice = "Choose one to see its versions, links and conflicts.";
    setChildren(panel, details ? memoryPanel(details, onChange, signal) : emptyState("No memory is selected", advice));
    opened = id;
  }
  const loadMemory = createLoader(
    async () => {
      const id = currentRoute().memory;
      return { id, details: id && (await get("/ui/data/memory", { id, project })) };
    },
    showMemory,
    (error) => setChildren(panel, errorState(error)),
  );
  const refresh = () => Promise.all([currentRoute().q ? loadList.retry() : loadList(), loadMemory()]);
  poll(() => document.querySelector("dialog[open]") || refresh(), POLL_MILLISECONDS, signal);
  onReturn(() => currentRoute().q && loadList(), signal);

  function onChange(id = currentRoute().memory) {
    if (signal.aborted) return;
    if (id === currentRoute().memory) loadMemory();
    else navigate({ memory: id }, { replace: !id });
    loadList();
  }

  function step(by) {
    const rows = [...list.querySelectorAll(".row")];
    const next = adjacentItem(
      rows,
      rows.findIndex((one) => one.ariaCurrent),
      by,
    );
    next?.focus();
    if (next) navigate({ memory: next.dataset.key });
  }

  // While the next memory loads, a shortcut must not act on the previous one.
  const press = (action) => () =>
    opened === currentRoute().memory && panel.querySelector(`[data-key=${action}]`)?.click();
  return {
    update(now) {
      syncField(search, now.q);
      kind.value = now.kind ?? "";
      scope.value = now.scope ?? "";
      if (!last || ["shelf", "kind", "scope", "q"].some((name) => now[name] !== last[name])) {
        limit = PAGE_SIZE;
        list.scrollTop = 0;
        loadList();
      }
      if (!last || now.memory !== last.memory) {
        loadMemory();
        panel.scrollTop = 0;
      }
      markSelected();
      last = now;
    },
    keys: {
      j: () => step(1),
      k: () => step(-1),
      c: press("confirm"),
      s: press("supersede"),
      r: press("restore"),
      x: press("forget"),
      Escape: () => navigate(currentRoute().memory ? { memory: null } : { q: null }),
    },
  };
}
