// The Rules view: lists, adds and removes the rules and blocks of an index.

import { button, card, code, formatCount, formatNumber, html, muted, rowList, tag } from "./dom.js";
import { submitEdit } from "./edits.js";
import { callApi } from "./session.js";

export function registerRuleForm(form) {
  const input = form.querySelector("input");
  const setErrorMessage = (message) => {
    form.querySelector(".field-error").textContent = message;
    input.ariaInvalid = message ? "true" : null;
  };
  input.addEventListener("input", () => setErrorMessage(""));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const line = input.value;
    const isAdded = await submitEdit("add", { line }, (error) => setErrorMessage(error.message));
    if (isAdded && input.value === line) input.value = "";
  });
}

export async function renderRulesView({ filter }) {
  const { total, rules } = await callApi("rules", { filter });
  const emptyMessage = filter ? "No rule matches the filter." : ["No rules yet. Add one above, accept or block an expansion, or run ", code("expander rules import"), "."];
  return card("Rules and blocks", muted(total > rules.length ? `the newest ${rules.length} of ${formatNumber(total)}` : formatCount(total, "line")),
    rules.length ? rowList(rules.map(renderRuleRow), "rules") : html("p", { class: "none" }, emptyMessage));
}

function renderRuleRow({ line, kind, idle: warning }) {
  return html("li", { class: "pair", "data-key": `line ${line}`, tabindex: -1 },
    tag(kind.split("-")[0], ["rule", "replace", "raise"].includes(kind) ? "up" : "down"),
    html("code", { class: "term" }, line),
    button("Remove", () => submitEdit("remove", { line }), { class: "remove", "aria-label": `Remove ${line}` }),
    warning && html("span", { class: "why ineffective" }, `This rule ${warning}.`));
}
