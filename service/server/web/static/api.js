// The HTTP client for the service that served the page, with helpers for loading and polling.

export const queryString = (fields) =>
  new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null && value !== ""));

const apiError = (cause, fix) => Object.assign(new Error(cause), { fix });
const NO_ANSWER = apiError("The service did not answer.", "Try again. If it has stopped, `treering ui` starts it.");

// The token is kept in localStorage, because the browser would attach a cookie to other pages' requests too.
export const token = {
  get: () => localStorage.getItem("token"),
  // Tokens are printable ASCII. Other characters are replaced, because they could make `fetch` reject the header.
  set: (value) => localStorage.setItem("token", value.replace(/[^!-~]/g, "?")),
  clear: () => localStorage.removeItem("token"),
};

export async function request(method, path, body) {
  const sent = token.get();
  const headers = { "Treering-Author": "web page", ...(sent && { Authorization: `Bearer ${sent}` }) };
  const response = await fetch(path, { method, headers, cache: "no-store", body: JSON.stringify(body) }).catch(() => {
    throw NO_ANSWER;
  });
  const data = await response.json().catch(() => null);
  if (response.ok && data) return data;
  if (response.status === 401) {
    if (token.get() === sent) token.clear(); // the user may have signed in while this request was under way
    dispatchEvent(new CustomEvent("signedout", { detail: data?.cause }));
    throw apiError(data?.cause ?? "A token is needed.", "Ask the server's owner for one.");
  }
  throw apiError(data?.cause ?? `The service's answer (${response.status}) cannot be read.`, data?.fix ?? "Try again.");
}

export const get = (path, fields = {}) => request("GET", `${path}?${queryString(fields)}`);

/**
 * Returns a function that calls `load` and passes the result to `show`, or the error to `fail`. A result is dropped if
 * a later call has started or if it equals the last one, so that polling does not redraw an unchanged view.
 * While the service does not answer, what is shown stays until the user moves on.
 * The function's `retry` calls it only if it last failed, for what is too costly to poll.
 */
export function createLoader(load, show, fail) {
  let latest = 0;
  let shown, hasFailed;
  async function loader() {
    const callNumber = ++latest;
    const { data, error } = await load().then(
      (data) => ({ data }),
      (error) => ({ error }),
    );
    if (callNumber !== latest) return;
    hasFailed = Boolean(error);
    if (error === NO_ANSWER && shown?.hash === location.hash) return;
    const before = shown;
    shown = { serialized: error ? error.message : JSON.stringify(data), hash: location.hash };
    if (before && before.serialized === shown.serialized) return;
    if (error) fail(error);
    else show(data);
  }
  return Object.assign(loader, { retry: () => hasFailed && loader() });
}

/** Runs an action whenever the user comes back from another tab or window, where they may have changed something. */
export const onReturn = (action, signal) => addEventListener("focus", () => action(), { signal });

/** Repeats an action while the tab is visible, until the signal aborts. Each run ends before the next is timed. */
export async function poll(action, milliseconds, signal) {
  onReturn(action, signal);
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (signal.aborted) return;
    if (!document.hidden) await action();
  }
}
