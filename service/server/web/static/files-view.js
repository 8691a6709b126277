// The Files view: a searchable list of a repository's files, and the story of one of them.

import { createLoader, get, onReturn, poll } from "./api.js";
import { fileLink, timeline } from "./cards.js";
import { adjacentItem, debounce, emptyState, errorState, formatNumber, h, section, setChildren } from "./dom.js";
import { currentRoute, navigate, routeUrl, syncField } from "./router.js";

const POLL_MILLISECONDS = 5000;
// The label of each filter, and the entries that it keeps.
const FILTERS = {
  "": ["Everything", () => true],
  memories: ["Decisions and lessons", ({ kind }) => kind !== "commit"],
  reverts: ["Reverted", ({ kind, successor }) => kind === "commit" && successor],
};

function storyOf({ path, entries, has_older_commits, changed_with, only }) {
  const advice = "No imported commit touches it, and no memory names it.";
  if (!entries.length) return emptyState(`Nothing is known of ${path}`, advice);
  const chip = ([name, [label, keeps]]) =>
    h(
      "a.chip.button",
      { href: routeUrl({ ...currentRoute(), only: name }), "aria-current": name === only && "true", "data-key": label },
      label,
      h("b", formatNumber(entries.filter(keeps).length)),
    );
  const recall = routeUrl({ view: "recall", task: path, file: path });
  return [
    h("div.head", h("h2.prose", path), h("a.button", { href: recall }, "See its pack")),
    h("div.chips", Object.entries(FILTERS).map(chip)),
    section(
      "Its story, the latest first",
      timeline(entries.filter(FILTERS[only][1])) || h("p.muted", "Nothing."),
      has_older_commits && !only && h("p.muted", "Of its older commits, only renames and reverted ones are shown."),
    ),
    section(
      "Often changed with",
      changed_with.map((other) => h("p", fileLink(other))),
    ),
  ];
}

export function filesView(root, project, signal) {
  const search = h("input", {
    type: "search",
    placeholder: "Find a file",
    "aria-label": "Find a file",
    oninput: debounce(() => navigate({ q: search.value.trim() }, { replace: true }), 200, signal),
    onkeydown: async (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      navigate({ q: search.value.trim() }, { replace: true });
      await loadList();
      if (!signal.aborted) navigate({ path: list.querySelector("a")?.dataset.key ?? search.value.trim() });
    },
  });
  const list = h("div.rows");
  const story = h("div.column.story");
  setChildren(root, h("div.file-list", h("div.toolbar", search), list), h("div.work", story));

  function showList({ paths, total, route }) {
    function row(path) {
      const [, folder, name] = path.match(/^(.*\/)?(.*)$/s);
      const attributes = {
        href: routeUrl({ ...route, path }),
        "data-key": path,
        "aria-current": path === route.path && "true",
      };
      return h("a.row", attributes, name, folder && h("span.muted", folder));
    }
    setChildren(
      list,
      paths.map(row),
      total > paths.length && h("p.more.muted", "Search to find the others."),
      !total && h("p.more.muted", route.q ? "No file matches." : "No file is known yet."),
    );
  }
  const loadList = createLoader(
    async () => ({ route: currentRoute(), ...(await get("/ui/data/files", { project, q: currentRoute().q })) }),
    showList,
    (error) => setChildren(list, errorState(error)),
  );

  const advice = "Choose one to see its commits, reverts, decisions and lessons. The commits come from an import.";
  const loadStory = createLoader(
    async () => {
      const { path, only } = currentRoute();
      return (
        path && { only: Object.hasOwn(FILTERS, only) ? only : "", ...(await get("/ui/data/file", { project, path })) }
      );
    },
    (found) =>
      setChildren(
        story,
        found ? storyOf(found) : emptyState("No file is selected", advice, "treering import . --history"),
      ),
    (error) => setChildren(story, errorState(error)),
  );
  poll(() => Promise.all([loadList.retry(), loadStory()]), POLL_MILLISECONDS, signal);
  onReturn(loadList, signal);

  function step(by) {
    const paths = [...list.querySelectorAll("a")].map((row) => row.dataset.key);
    const path = adjacentItem(paths, paths.indexOf(currentRoute().path), by);
    if (path) navigate({ path });
  }

  let last = {};
  return {
    update(now) {
      syncField(search, now.q);
      if (now.path !== last.path) story.scrollTop = 0;
      last = now;
      loadList();
      loadStory();
    },
    keys: { j: () => step(1), k: () => step(-1) },
  };
}
