// The page's entry point. It mounts the current view and handles the project list, the theme and global shortcuts.

import { activityView } from "./activity-view.js";
import { createLoader, get, poll, token } from "./api.js";
import { emptyState, errorState, h, setChildren } from "./dom.js";
import { graphView } from "./graph-view.js";
import { inboxView } from "./inbox-view.js";
import { memoriesView } from "./memories-view.js";
import { recallView } from "./recall-view.js";
import { currentRoute, navigate, routeUrl } from "./router.js";
import { showSignIn, signOut, takeTokenFromUrl } from "./sign-in.js";

// A view is a function `(root, project, signal) => ({update, keys})`. `update` receives each new route, `keys` maps
// shortcuts to actions, and `signal` aborts when the user switches to another view or project.
const VIEWS = { graph: graphView, recall: recallView, memories: memoriesView, inbox: inboxView, activity: activityView };
const POLL_MILLISECONDS = 2500;

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const tabs = [...document.querySelectorAll("nav a")];
const signedIn = new AbortController();
let projects;
let mounted;

function render() {
  if (!projects || signedIn.signal.aborted) return;
  const { view, project } = currentRoute();
  if (!Object.hasOwn(VIEWS, view)) return navigate({ view: "graph" }, { replace: true });
  if (!project && projects.length) {
    const busiest = projects.toSorted((a, b) => b.events - a.events)[0];
    return navigate({ project: busiest.name }, { replace: true });
  }
  for (const tab of tabs) {
    tab.href = routeUrl({ view: tab.dataset.view });
    tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  }
  const names = [...new Set([...projects.map(({ name }) => name), project ?? ""])].filter(Boolean).sort();
  const switcher = byId("project");
  if (`${names}` !== `${[...switcher.options].map(({ value }) => value)}`) {
    setChildren(
      switcher,
      names.map((name) => h("option", { value: name }, name)),
    );
  }
  switcher.value = project;
  switcher.hidden = !project;
  byId("goal").textContent = byId("goal").title = projects.find(({ name }) => name === project)?.goal ?? "";
  document.title = [project, view, "Treering"].filter(Boolean).join(" · ");

  if (mounted?.view !== view || mounted.project !== project) {
    mounted?.controller.abort();
    const controller = new AbortController();
    const root = h(`div.view.${view}`);
    setChildren(main, root);
    mounted = { view, project, controller, ...(project ? VIEWS[view] : welcomeView)(root, project, controller.signal) };
    refreshHeader();
  }
  mounted.update?.(currentRoute());
}

function welcomeView(root) {
  const advice = "Start a project in your repository. It will appear here by itself.";
  setChildren(root, emptyState("Nothing is stored yet", advice, 'treering init --goal "What you are building"'));
}

const refreshProjects = createLoader(
  () => get("/projects"),
  (found) => {
    projects = found.projects;
    byId("offline").hidden = true;
    render();
  },
  (error) => {
    if (signedIn.signal.aborted) return;
    if (projects) byId("offline").hidden = false;
    else setChildren(main, errorState(error));
  },
);

function showInHeader({ project, asked = 0, running = 0 }) {
  setChildren(byId("asked"), asked).hidden = !asked;
  setChildren(byId("live"), h("i.dot"), `${running} running`).hidden = !running;
  byId("live").href = routeUrl({ view: "inbox", project });
}

const refreshHeader = createLoader(
  async () => {
    const { project } = currentRoute();
    if (!project) return {};
    const [inbox, runs] = await Promise.all([get("/inbox", { project }), get("/runs", { project })]);
    return { project, asked: inbox.questions.length, running: runs.running.length };
  },
  showInHeader,
  () => showInHeader({}),
);

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = dataset.theme = dark ? "light" : "dark";
}

const SHORTCUTS = {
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
    : (mounted?.keys?.[event.key] ?? SHORTCUTS[event.key]);
  if (action) {
    event.preventDefault();
    action(event);
  }
});
addEventListener("hashchange", () => (takeTokenFromUrl() ? location.reload() : render()));
addEventListener(
  "signedout",
  ({ detail }) => {
    signedIn.abort();
    mounted?.controller.abort();
    mounted = undefined;
    for (const id of ["project", "goal", "signout"]) byId(id).hidden = true;
    showSignIn(main, detail);
  },
  { once: true },
);
byId("signout").addEventListener("click", signOut);
main.addEventListener("answered", refreshHeader);
byId("project").addEventListener("change", ({ target }) => {
  location.hash = routeUrl({ view: currentRoute().view, project: target.value });
});
byId("theme").addEventListener("click", switchTheme);
byId("help").addEventListener("click", SHORTCUTS["?"]);

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
takeTokenFromUrl();
byId("signout").hidden = !token.get();
refreshProjects();
poll(() => Promise.all([refreshProjects(), refreshHeader()]), POLL_MILLISECONDS, signedIn.signal);
