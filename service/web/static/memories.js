// The memories view: shelves by lifecycle stage, a list, and the chosen memory.

import { get, loader, poll } from "./api.js";
import { ago, debounce, empty, failure, fill, h, neighbour, number } from "./dom.js";
import { memoryPanel } from "./memory.js";
import { address, addressOf, go, reflect, route } from "./route.js";

const SHELVES = {
  current: ["All current", "Everything that holds today"],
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
const [PAGE, MOST] = [100, 1000];
const POLL_MILLISECONDS = 5000;

const row = (memory) =>
  h(
    `a.row.${memory.shelves[0]}`,
    { href: addressOf(memory.id), "data-key": memory.id },
    memory.heading && h("b", memory.heading),
    h("span.text", memory.text),
    h(
      "span.about",
      h("span.standing", h("i.dot"), memory.shelves[0]),
      h("span", memory.kind),
      memory.priority === "P0" && h("span.tag", "rule"),
      memory.confirmed && h("span", "✓ confirmed"),
      memory.shelves.includes("conflicts") && h("span.tag.conflicts", "conflict"),
      ago(memory.created_at),
    ),
  );

export function memoriesView(root, project, signal) {
  let limit = PAGE;
  let last;
  const search = h("input", {
    type: "search",
    placeholder: "Search by meaning or keyword",
    "aria-label": "Search memories",
    oninput: debounce(() => go({ q: search.value.trim() }, { replace: true }), 200, signal),
    onkeydown: async (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      go({ q: search.value.trim() }, { replace: true });
      await loadList();
      if (!signal.aborted) step(1);
    },
  });
  const kind = h(
    "select",
    { "aria-label": "Kind", onchange: () => go({ kind: kind.value }) },
    h("option", { value: "" }, "Every kind"),
    KINDS.map((name) => h("option", name)),
  );
  const shelves = h("nav.shelves", { "aria-label": "Stages" });
  const list = h("div.rows");
  const panel = h("aside.panel", { "aria-label": "Details" });
  fill(root, shelves, h("div.work", h("div.toolbar", search, kind), list), panel);

  function mark() {
    for (const one of list.querySelectorAll(".row")) one.ariaCurrent = one.dataset.key === route().memory || null;
  }

  function showList({ counts, rows, asked }) {
    const { shelf = "current", q, kind } = asked;
    const shelfLink = ([name, [label, meaning]]) => {
      const href = address({ view: "memories", q, kind, shelf: name });
      const attributes = { href, title: meaning, "data-key": name, "aria-current": name === shelf && "true" };
      return h(`a.line.${name}`, attributes, h("i.dot"), label, h("b", number(counts[name] ?? 0)));
    };
    const rest = (counts[shelf] ?? 0) - rows.length;
    const more = () => {
      limit = Math.min(2 * limit, MOST);
      loadList();
    };
    const nothing =
      q || kind
        ? empty("No memory matches", "Try other words, another kind or another stage.")
        : shelf === "current"
          ? empty("No memories yet", "Agents add them as they work, and so can you.", 'treering remember "A fact"')
          : empty("Nothing here", `${SHELVES[shelf].join(": ")}.`);
    fill(shelves, Object.entries(SHELVES).map(shelfLink));
    fill(
      list,
      rows.length ? rows.map(row) : nothing,
      rest > 0 &&
        h(
          "p.more.muted",
          `${number(rest)} more. `,
          limit < MOST ? h("button", { onclick: more }, "Show more") : "Search to find them.",
        ),
    );
    mark();
  }

  const loadList = loader(
    async () => {
      const { shelf, kind, q } = route();
      const asked = { shelf, kind, q: q?.trim() };
      return { asked, ...(await get("/ui/data/memories", { project, limit, ...asked })) };
    },
    showList,
    (error) => fill(list, failure(error)),
  );
  const unchosen = () => empty("No memory is selected", "Choose one to see its versions, links and conflicts.");
  const loadMemory = loader(
    async () => (route().memory ? get("/ui/data/memory", { id: route().memory, project }) : null),
    (dossier) => fill(panel, dossier ? memoryPanel(dossier, changed) : unchosen()),
    (error) => fill(panel, failure(error)),
  );
  poll(
    () => Promise.all([route().q || loadList(), panel.querySelector(".failed") || loadMemory()]),
    POLL_MILLISECONDS,
    signal,
  );

  function changed(id) {
    if (signal.aborted) return;
    if (id === route().memory) loadMemory();
    else go({ memory: id }, { replace: !id });
    loadList();
  }

  function step(by) {
    const rows = [...list.querySelectorAll(".row")];
    const next = neighbour(
      rows,
      rows.findIndex((one) => one.ariaCurrent),
      by,
    );
    next?.focus();
    if (next) go({ memory: next.dataset.key });
  }

  const press = (action) => () => panel.querySelector(`[data-key=${action}]`)?.click();
  return {
    update(now) {
      reflect(search, now.q);
      kind.value = now.kind ?? "";
      if (!last || ["shelf", "kind", "q"].some((name) => now[name] !== last[name])) {
        limit = PAGE;
        list.scrollTop = 0;
        loadList();
      }
      if (!last || now.memory !== last.memory) {
        // Until the next one is shown, a key must not act on the memory that was left.
        for (const button of panel.querySelectorAll("button")) button.disabled = Boolean(now.memory);
        loadMemory().then(() => panel.querySelectorAll("button").forEach((button) => (button.disabled = false)));
        panel.scrollTop = 0;
      }
      mark();
      last = now;
    },
    keys: {
      j: () => step(1),
      k: () => step(-1),
      c: press("confirm"),
      s: press("supersede"),
      r: press("restore"),
      x: press("forget"),
      Escape: () => go(route().memory ? { memory: null } : { q: null }),
    },
  };
}
