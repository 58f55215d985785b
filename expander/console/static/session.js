// The page state, which is stored in the URL fragment, and the API client.

const TOKEN = new URLSearchParams(location.search).get("token") ?? "";
let renderCurrentView;

export const getState = () => ({ view: "search", ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });

// Returns the URL fragment for the current state with `changes` applied. Falsy values are omitted.
export function buildHash(changes) {
  const entries = Object.entries({ ...getState(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

// Calls `render` now and after each state change. It must return a promise that resolves when it is done.
export function startRouter(render) {
  renderCurrentView = render;
  addEventListener("hashchange", () => render());
  return render();
}

export const refresh = () => renderCurrentView();

export function navigate(changes) {
  const hash = buildHash(changes);
  if (hash !== location.hash) history.pushState(null, "", hash);
  return refresh();
}

// Returns the search in the current state as API parameters.
export function getSearchParameters() {
  const { q, pov, all, relax, staged } = getState();
  return { q, pov, all: Boolean(all), relax: relax ? relax === "1" : undefined, staged: Boolean(staged) };
}

export async function callApi(path, parameters = {}) {
  let response;
  try {
    response = await fetch(`api/${path}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", Authorization: `Bearer ${TOKEN}` },
      body: JSON.stringify({ index: getState().index, ...parameters }),
    });
  } catch {
    throw new Error("the console does not answer: is `expander console` still running?");
  }
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}
