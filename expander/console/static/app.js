// Entry point: renders the view that the URL fragment selects.

import { button, code, emptyState, formatCount, html, tag } from "./dom.js";
import { ignoreDoubleClicks, registerShortcuts, saveViewState } from "./input.js";
import { renderReviewView } from "./review.js";
import { registerRuleForm, renderRulesView } from "./rules.js";
import { renderSearchView } from "./search.js";
import { buildHash, callApi, getState, navigate, refresh, startRouter } from "./session.js";
import { renderWordsView } from "./words.js";

const VIEWS = { search: renderSearchView, words: renderWordsView, review: renderReviewView, rules: renderRulesView };
const getById = (id) => document.getElementById(id);
const getViewName = () => (Object.hasOwn(VIEWS, getState().view) ? getState().view : "search");
const getSearchInput = () => getById(`${getViewName()}-form`).querySelector("input");
// The value last copied from the URL to each input. User input is overwritten only when that value changes.
const lastUrlValues = new WeakMap();
let latestRenderId = 0;
let renderedPageKey;

async function render() {
  const renderId = ++latestRenderId;
  const view = getById("view");
  const viewName = getViewName();
  view.setAttribute("aria-busy", "true");
  updateControls(viewName);
  const content = await loadContent(viewName).catch(renderError);
  if (renderId !== latestRenderId) return; // superseded by a later render
  const restoreViewState = saveViewState(view);
  view.replaceChildren(content);
  restoreViewState();
  view.setAttribute("aria-busy", "false");
  // On a new page, focus the first pending row for the keyboard shortcuts, unless an input has the focus.
  const { index, queue, page } = getState();
  const pageKey = `${viewName} ${index} ${queue} ${page}`;
  if (pageKey !== renderedPageKey && !document.activeElement.matches("input, select")) {
    (view.querySelector(".queue .pair:not(.decided)") ?? view.querySelector(".queue .pair"))?.focus();
  }
  renderedPageKey = pageKey;
}

const renderError = (error) =>
  html("div", { class: "error", role: "alert" }, html("p", { class: "sentence" }, error.message), button("Retry", refresh));

async function loadContent(viewName) {
  const { indices, may_require_all: supportsAllWords } = await callApi("indices");
  if (!indices.length) return emptyState("No model yet", "Run ", code("expander build --index NAME"), ", then reload this page.");
  if (!getState().index) history.replaceState(null, "", buildHash({ index: indices[0] }));
  const { index } = getState();
  getById("index").hidden = false;
  getById("index").replaceChildren(...indices.map((name) => new Option(name, name)));
  getById("index").value = index;
  if (!indices.includes(index)) {
    getById("status").replaceChildren();
    const links = indices.map((name) => html("a", { class: "chip", href: buildHash({ index: name }) }, name));
    return emptyState(`No model for “${index}”`, "Open an index that has one:", html("br"), links);
  }
  const status = await callApi("status");
  if (getState().staged && !status.staged) history.replaceState(null, "", buildHash({ staged: "" }));
  updateStatus(status);
  updateCheckboxes(status, supportsAllWords);
  return VIEWS[viewName](getState(), status);
}

function updateControls(viewName) {
  for (const link of document.querySelectorAll("nav a")) {
    link.href = buildHash({ view: link.dataset.view, filter: "", page: "" });
    link.ariaCurrent = link.dataset.view === viewName ? "page" : null;
    getById(`${link.dataset.view}-form`).hidden = link.dataset.view !== viewName;
  }
  getById("rule-form").hidden = viewName !== "rules";
  for (const input of getById(`${viewName}-form`).querySelectorAll("input:not([type=checkbox])")) {
    const value = getState()[input.name] ?? "";
    if (value !== (lastUrlValues.get(input) ?? "")) input.value = value;
    lastUrlValues.set(input, value);
  }
}

function updateCheckboxes(status, supportsAllWords) {
  const { all, relax, staged } = getById("search-form").elements;
  const state = getState();
  all.checked = Boolean(state.all);
  all.parentElement.hidden = !supportsAllWords;
  relax.checked = state.relax ? state.relax === "1" : status.relax;
  relax.disabled = supportsAllWords && !all.checked;
  staged.checked = Boolean(state.staged);
  staged.parentElement.hidden = !(status.staged && status.serves);
}

function updateStatus({ model, documents, mode, percent, add, serves: hasServingModel }) {
  const isPartialRollout = mode === "on" && percent < 100;
  const label = hasServingModel ? `mode ${mode}${isPartialRollout ? ` for ${percent}%` : ""}` : "staged only";
  const isFullyOn = hasServingModel && mode === "on" && !isPartialRollout;
  getById("status").replaceChildren(
    html("span", { title: `Model ${model}` }, formatCount(documents, "document")),
    tag(label, isFullyOn ? "up" : "down", "What the proxy does. The console shows the expansion in every mode."),
    ...(add === "all" ? [] : [tag(`adds ${add}`, "down", "Set by expander mode --add")]));
}

function submitForm(form, checkboxValues = {}) {
  const inputs = [...form.querySelectorAll("input:not([type=checkbox])")];
  navigate({ ...Object.fromEntries(inputs.map(({ name, value }) => [name, value.trim()])), ...checkboxValues, exact: "", page: "" });
}

for (const viewName of Object.keys(VIEWS)) {
  const form = getById(`${viewName}-form`);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submitForm(form);
  });
  for (const checkbox of form.querySelectorAll("[type=checkbox]")) {
    // `relax` may be on by default for the index, so the URL needs an explicit "0" to turn it off.
    checkbox.addEventListener("change", () => submitForm(form, { [checkbox.name]: checkbox.checked ? "1" : checkbox.name === "relax" && "0" }));
  }
}
getById("index").addEventListener("change", (event) => navigate({ index: event.target.value, page: "" }));
registerShortcuts(getById("view"), getSearchInput);
ignoreDoubleClicks();
registerRuleForm(getById("rule-form"));
startRouter(render);
if (getViewName() !== "review") getSearchInput().focus();
