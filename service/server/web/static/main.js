// The page's entry point. It mounts the current view and handles the project list, the theme and global shortcuts.

import { caller, loadCaller, mayWrite } from "./access.js";
import { activityView } from "./activity-view.js";
import { createLoader, get, poll, token } from "./api.js";
import { emptyState, errorState, h, setChildren } from "./dom.js";
import { filesView } from "./files-view.js";
import { closeDialogs, dismissButton, toast } from "./forms.js";
import { graphView } from "./graph-view.js";
import { inboxView } from "./inbox-view.js";
import { memoriesView } from "./memories-view.js";
import { landingProject, newProject, presentName, shouldFollow } from "./projects.js";
import { recallView } from "./recall-view.js";
import { reviewView } from "./review-view.js";
import { currentRoute, navigate, routeUrl } from "./router.js";
import { showSignIn, signOut, takeTokenFromUrl } from "./sign-in.js";
import { linkView } from "./text-links.js";

// A view is a function `(root, project, signal) => ({update, keys})`. `update` receives each new route, `keys` maps
// shortcuts to actions, and `signal` aborts when the user switches to another view or project.
const VIEWS = {
  graph: graphView,
  recall: recallView,
  memories: memoriesView,
  inbox: inboxView,
  activity: activityView,
  review: reviewView,
  files: filesView,
  link: linkView,
};
const POLL_MILLISECONDS = 2500;

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const tabs = [...document.querySelectorAll("nav a")];
const signedIn = new AbortController();
let projects;
let mounted;
// The project that the page chose by itself, because the address named none that can be shown.
let landedOn;

/** Returns the address of the current view in another project, without this project's selection and filters. */
const projectUrl = (project) => routeUrl({ view: currentRoute().view, project });

function render() {
  if (!projects || signedIn.signal.aborted) return;
  const { view, project } = currentRoute();
  if (!Object.hasOwn(VIEWS, view)) return navigate({ view: "graph" }, { replace: true });
  const name = project && presentName(projects, project);
  if (name && name !== project) return navigate({ project: name }, { replace: true });
  if (!name && (landedOn = landingProject(projects))) {
    if (!project) return navigate({ project: landedOn }, { replace: true });
    showBanner(project, `Your token cannot read ${project}, so this is ${landedOn}.`);
    return location.replace(projectUrl(landedOn));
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
  byId("read-only").hidden = !project || mayWrite(project);
  byId("signout").title = `Signed in as ${caller.name}`;
  if (byId("banner").dataset.key === project) byId("banner").hidden = true;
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

/** Moves to a project that has just been created, or offers to if the user is busy or may not want that. */
function greet(arrived) {
  const { project } = currentRoute();
  if (!project || project === arrived.name) return;
  const shown = project === "global" && landedOn === project ? null : projects.find(({ name }) => name === project);
  const isBusy = document.querySelector("dialog[open], main :is(input, textarea):focus");
  if (!isBusy && shouldFollow(arrived, shown)) {
    toast(`This is the new project ${arrived.name}.`);
    location.hash = projectUrl(arrived.name);
    return;
  }
  showBanner(arrived.name, "There is a new project: ", h("a", { href: projectUrl(arrived.name) }, arrived.name));
}

/** Says something about another project, until that is dismissed or the project is opened. */
function showBanner(project, ...content) {
  const banner = byId("banner");
  const close = () => (banner.hidden = true);
  setChildren(banner, content, dismissButton(close));
  banner.dataset.key = project;
  banner.hidden = false;
}

/** This request also tells whether the service is there. */
async function fetchProjects() {
  let found;
  try {
    await loadCaller();
    return (found = await get("/projects"));
  } finally {
    byId("offline").hidden = Boolean(found || !projects || signedIn.signal.aborted);
  }
}

const refreshProjects = createLoader(
  fetchProjects,
  (found) => {
    const arrived = projects && newProject(projects, found.projects);
    projects = found.projects;
    render();
    if (arrived) greet(arrived);
  },
  (error) => projects || signedIn.signal.aborted || setChildren(main, errorState(error)),
);

function showInHeader({ project, asked = 0, running = 0 }) {
  setChildren(byId("asked"), asked).hidden = !asked;
  setChildren(byId("live"), h("i.dot"), `${running} running`).hidden = !running;
  byId("live").href = routeUrl({ view: "inbox", project });
}

const refreshHeader = createLoader(
  async () => {
    const { project } = currentRoute();
    if (!project || project !== mounted?.project) return {};
    const [inbox, runs] = await Promise.all([get("/inbox"), get("/runs", { project })]);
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
  if (event.key.startsWith("Arrow") && event.target.closest(".panel")) return; // they scroll it
  const typing = event.target.matches("input, textarea, select");
  const action = typing
    ? event.key === "Escape" && (() => event.target.blur())
    : (mounted?.keys?.[event.key] ?? SHORTCUTS[event.key]);
  if (action) {
    event.preventDefault();
    action(event);
  }
});
addEventListener("hashchange", () => {
  if (takeTokenFromUrl()) return location.reload();
  closeDialogs("dialog:not(#keys)");
  render();
});
// Another tab has signed in or out.
addEventListener("storage", ({ key }) => key === "token" && location.reload());
addEventListener(
  "signedout",
  ({ detail }) => {
    signedIn.abort();
    mounted?.controller.abort();
    mounted = undefined;
    closeDialogs();
    setChildren(byId("toasts"));
    for (const id of ["project", "goal", "signout", "read-only", "banner", "asked", "live"]) byId(id).hidden = true;
    showSignIn(main, detail);
  },
  { once: true },
);
byId("signout").addEventListener("click", signOut);
main.addEventListener("answered", refreshHeader);
byId("project").addEventListener("change", ({ target }) => {
  location.hash = projectUrl(target.value);
});
byId("theme").addEventListener("click", switchTheme);
byId("help").addEventListener("click", SHORTCUTS["?"]);

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
takeTokenFromUrl();
byId("signout").hidden = !token.get();
refreshProjects();
poll(() => Promise.all([refreshProjects(), refreshHeader()]), POLL_MILLISECONDS, signedIn.signal);
