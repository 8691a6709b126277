// Talks to the service that served the page.

export const query = (fields) =>
  new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null && value !== ""));

const problem = (cause, fix) => Object.assign(new Error(cause), { fix });

// Not a cookie, which the browser would attach to other pages' requests too.
export const token = {
  get: () => localStorage.getItem("token"),
  // A header cannot carry other characters, and no token has any.
  set: (value) => localStorage.setItem("token", value.replace(/[^!-~]/g, "?")),
  clear: () => localStorage.removeItem("token"),
};

export async function send(method, path, body) {
  const headers = { "Treering-Author": "web page", ...(token.get() && { Authorization: `Bearer ${token.get()}` }) };
  const response = await fetch(path, { method, headers, cache: "no-store", body: JSON.stringify(body) }).catch(() => {
    throw problem("The service does not answer.", "Run `treering ui` to start it and get its address.");
  });
  const data = await response.json().catch(() => null);
  if (response.ok && data) return data;
  if (response.status === 401) {
    token.clear();
    dispatchEvent(new CustomEvent("signedout", { detail: data?.cause }));
    throw problem(data?.cause ?? "A token is needed.", "Ask the server's owner for one.");
  }
  throw problem(data?.cause ?? `The service's answer (${response.status}) cannot be read.`, data?.fix ?? "Try again.");
}

export const get = (path, fields = {}) => send("GET", `${path}?${query(fields)}`);

/** Gives a function that loads and shows. An answer that was overtaken, or that says nothing new, is dropped. */
export function loader(load, show, fail) {
  let latest = 0;
  let shown;
  return async () => {
    const turn = ++latest;
    const { data, error } = await load().then(
      (data) => ({ data }),
      (error) => ({ error }),
    );
    const digest = error ? error.message : JSON.stringify(data);
    if (turn !== latest || digest === shown) return;
    shown = digest;
    if (error) fail(error);
    else show(data);
  };
}

/** Repeats an action while the tab is visible, one at a time, until the signal aborts. */
export async function poll(action, milliseconds, signal) {
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (signal?.aborted) return;
    if (!document.hidden) await action();
  }
}
