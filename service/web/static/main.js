// The frame around the views: projects, navigation, the theme and the keyboard.

import { get, loader, poll, token } from "./api.js";
import { empty, failure, fill, h } from "./dom.js";
import { graphView } from "./graph.js";
import { inboxView } from "./inbox.js";
import { memoriesView } from "./memories.js";
import { recallView } from "./recall.js";
import { address, go, route } from "./route.js";
import { askForToken, signOut, takeToken } from "./signin.js";

// A view is `(root, project, signal) => ({update, keys})`. It lives until the view or the project changes.
const VIEWS = { graph: graphView, recall: recallView, memories: memoriesView, inbox: inboxView };
const POLL_MILLISECONDS = 2500;

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const tabs = [...document.querySelectorAll("nav a")];
const signedIn = new AbortController();
let projects;
let mounted;

function render() {
  if (!projects || signedIn.signal.aborted) return;
  const { view, project } = route();
  if (!Object.hasOwn(VIEWS, view)) return go({ view: "graph" }, { replace: true });
  if (!project && projects.length) {
    const busiest = projects.toSorted((a, b) => b.events - a.events)[0];
    return go({ project: busiest.name }, { replace: true });
  }
  for (const tab of tabs) {
    tab.href = address({ view: tab.dataset.view });
    tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  }
  const names = [...new Set([...projects.map(({ name }) => name), project ?? ""])].filter(Boolean).sort();
  const switcher = byId("project");
  if (`${names}` !== `${[...switcher.options].map(({ value }) => value)}`) {
    fill(
      switcher,
      names.map((name) => h("option", { value: name }, name)),
    );
  }
  switcher.value = project;
  switcher.hidden = !project;
  byId("goal").textContent = byId("goal").title = projects.find(({ name }) => name === project)?.goal ?? "";
  document.title = [project, view, "Treering"].filter(Boolean).join(" · ");

  if (mounted?.view !== view || mounted.project !== project) {
    mounted?.life.abort();
    const life = new AbortController();
    const root = h(`div.view.${view}`);
    fill(main, root);
    mounted = { view, project, life, ...(project ? VIEWS[view] : welcome)(root, project, life.signal) };
    refreshActivity();
  }
  mounted.update?.(route());
}

function welcome(root) {
  const advice = "Start a project in your repository. It will appear here by itself.";
  fill(root, empty("Nothing is stored yet", advice, 'treering init --goal "What you are building"'));
}

const refreshProjects = loader(
  () => get("/projects"),
  (found) => {
    projects = found.projects;
    byId("offline").hidden = true;
    render();
  },
  (error) => {
    if (signedIn.signal.aborted) return;
    if (projects) byId("offline").hidden = false;
    else fill(main, failure(error));
  },
);

function showActivity({ project, asked = 0, running = 0 }) {
  fill(byId("asked"), asked).hidden = !asked;
  fill(byId("live"), h("i.dot"), `${running} running`).hidden = !running;
  byId("live").href = address({ view: "inbox", project });
}

const refreshActivity = loader(
  async () => {
    const { project } = route();
    if (!project) return {};
    const [inbox, runs] = await Promise.all([get("/inbox", { project }), get("/runs", { project })]);
    return { project, asked: inbox.questions.length, running: runs.running.length };
  },
  showActivity,
  () => showActivity({}),
);

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = dataset.theme = dark ? "light" : "dark";
}

const KEYS = {
  ...Object.fromEntries(tabs.map((tab, index) => [index + 1, () => tab.click()])),
  "/": () => main.querySelector("[type=search], textarea")?.focus(),
  "?": () => byId("keys").showModal(),
  p: () => byId("project").focus(),
  t: switchTheme,
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (document.querySelector("dialog[open]")) return;
  const typing = event.target.matches("input, textarea, select");
  const action = typing
    ? event.key === "Escape" && (() => event.target.blur())
    : (mounted?.keys?.[event.key] ?? KEYS[event.key]);
  if (action) {
    event.preventDefault();
    action(event);
  }
});
addEventListener("hashchange", () => (takeToken() ? location.reload() : render()));
addEventListener(
  "signedout",
  ({ detail }) => {
    signedIn.abort();
    mounted?.life.abort();
    mounted = undefined;
    for (const id of ["project", "goal", "signout"]) byId(id).hidden = true;
    askForToken(main, detail);
  },
  { once: true },
);
byId("signout").addEventListener("click", signOut);
main.addEventListener("answered", refreshActivity);
byId("project").addEventListener("change", ({ target }) => {
  location.hash = address({ view: route().view, project: target.value });
});
byId("theme").addEventListener("click", switchTheme);
byId("help").addEventListener("click", KEYS["?"]);

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
takeToken();
byId("signout").hidden = !token.get();
refreshProjects();
poll(() => Promise.all([refreshProjects(), refreshActivity()]), POLL_MILLISECONDS, signedIn.signal);
