// The Recall view: the pack for a task, why each item is in it, and what was left out.

import { createLoader, onReturn, poll, request } from "./api.js";
import { fileLink, projectTag } from "./cards.js";
import { debounce, emptyState, errorState, formatNumber, h, pluralize, section, setChildren } from "./dom.js";
import { scopeSelect } from "./forms.js";
import { currentRoute, navigate, recordLink, syncField } from "./router.js";
import { linkedText } from "./text-links.js";

const BUDGETS = [50, 100, 150, 200, 300, 400, 600, 800, 1000, 1500, 2000, 3000, 4000, 6000, 8000, 16000, 32000];
const DEFAULT_BUDGET = 2000;
const RETRY_MILLISECONDS = 3000;
const SECTION_TITLES = {
  rules: "Rules",
  task: "Task",
  decisions: "Decisions",
  rejected: "Rejected",
  related: "Related",
};
const OMISSION_TITLES = {
  budget: "No room in the budget",
  repeat: "Repeats another item",
  superseded: "Superseded",
  archived: "Archived",
  irrelevant: "Too weak a match",
};
const DETAIL_LABELS = { gist: "shortened", title: "title only" };

const COMMIT_HASH = /^[0-9a-f]{40,64}$/;

const withoutTitle = (text, title) =>
  title && text.startsWith(title) ? text.slice(title.length).replace(/^[\s…]+/, "") : text;

const item = ({ id, ref, title, text, reason, why, detail, project }) =>
  h(
    "article.item",
    title && h("b.prose", title),
    h("p.prose", linkedText(withoutTitle(text, title), project)),
    h(
      "p.why",
      h("span", { title: why }, linkedText(reason, project)),
      DETAIL_LABELS[detail] && h("span.tag", DETAIL_LABELS[detail]),
      projectTag(project, currentRoute().scope === "all"),
      recordLink(id, COMMIT_HASH.test(ref) ? `commit ${ref.slice(0, 7)}` : id, project),
    ),
  );

/** Returns a card for each line of the pack's text, under the same headings. */
function sections({ items, goal, files, text }) {
  const card = (content, reason) => h("article.item", h("p.prose", content), h("p.why", h("span", reason), h("span")));
  const shownFiles = files.filter(({ path }) => text.includes(`\n- ${path}\n`));
  return [
    Object.entries(SECTION_TITLES).map(([name, title]) =>
      section(
        title,
        name === "task" && goal && card(`Goal: ${goal}`, "the project's goal"),
        items.filter((one) => one.section === name).map(item),
      ),
    ),
    section(
      "Files",
      shownFiles.map(({ path, why }) => card(fileLink(path), why)),
    ),
  ];
}

function packView(pack) {
  const raw = currentRoute().show === "text";
  const omitted = Object.values(pack.omitted).reduce((total, some) => total + some, 0);
  const toggle = { "data-key": "show", onclick: () => navigate({ show: raw ? null : "text" }) };
  const placeholder = omitted
    ? emptyState("Nothing fits", "Raise the budget.")
    : emptyState("Nothing relevant is known", "An agent would get an empty pack rather than a guess.");
  return [
    h(
      "div.packed",
      h(
        "div.head",
        h("h2", `${formatNumber(pack.tokens)} of ${pluralize(pack.budget, "token")}`),
        h("span.muted", pluralize(pack.items.length, "item")),
        h("button", toggle, raw ? "Show the reasons" : "Show as the agent reads it"),
      ),
      h("div.meter", h("i.done", { style: { width: `${(100 * pack.tokens) / pack.budget}%` } })),
      pack.warnings.map((warning) => h("p.callout", warning)),
      !pack.text ? placeholder : raw ? h("pre.item.prose", pack.text) : sections(pack),
    ),
    h(
      "div.left-out",
      h("div.head", h("h2", "Left out"), omitted > 0 && h("span.muted", `${formatNumber(omitted)} for lack of room`)),
      pack.left_out.length
        ? Object.entries(OMISSION_TITLES).map(([cause, title]) =>
            section(title, pack.left_out.filter((one) => one.cause === cause).map(item)),
          )
        : h("p.muted", "Nothing came close and missed."),
    ),
  ];
}

export function recallView(root, project, signal) {
  const updateRoute = debounce(
    () => {
      const text = task.value.trim();
      const file = currentRoute().file === text ? text : null;
      navigate({ task: text, file, budget, scope: scope.value }, { replace: true });
    },
    200,
    signal,
  );
  let budget;
  const task = h("input", {
    type: "search",
    "aria-label": "Task",
    placeholder: "A task, a question, or an event's title",
    oninput: updateRoute,
  });
  const amount = h("output");
  const slider = h("input", {
    type: "range",
    max: BUDGETS.length - 1,
    "aria-label": "Budget",
    oninput: () => {
      showBudget(BUDGETS[slider.value]);
      updateRoute();
    },
  });
  const scope = scopeSelect(updateRoute);
  const result = h("div.result");
  setChildren(root, h("div.work", h("div.toolbar", task, h("label.budget", "Budget", slider, amount), scope), result));

  function showBudget(tokens) {
    budget = tokens;
    slider.value = BUDGETS.findLastIndex((step) => step <= tokens);
    amount.textContent = slider.ariaValueText = pluralize(tokens, "token");
  }

  const hint = "Type a task to see its pack, and move the budget to see what gives way. Looking reinforces nothing.";
  const load = createLoader(
    async () => {
      const { task, file, scope, show } = currentRoute();
      const pack =
        task?.trim() &&
        (await request("POST", "/recall", { task, file, project, budget, scope, explain: true, peek: true }));
      return { pack, show };
    },
    ({ pack }) => setChildren(result, pack ? packView(pack) : emptyState("What would an agent be told?", hint)),
    (error) => setChildren(result, errorState(error)),
  );

  poll(load.retry, RETRY_MILLISECONDS, signal);
  onReturn(load, signal);

  let last;
  return {
    update(now) {
      if (JSON.stringify(now) === last) return;
      last = JSON.stringify(now);
      syncField(task, now.task);
      scope.value = now.scope ?? "";
      showBudget(Number(now.budget) || DEFAULT_BUDGET);
      load();
    },
  };
}
