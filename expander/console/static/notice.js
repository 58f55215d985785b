// The notification at the bottom of the page. It is visible until it is replaced or dismissed.

import { bold, button, code, formatCount, formatList, formatNumber, html } from "./dom.js";

const MAX_LISTED_TERMS = 6;
const MAX_LISTED_RULES = 3;

export function notify(lines, actions = [], className = "") {
  const notice = document.getElementById("notice");
  const closeButton = button("×", () => notice.replaceChildren(), { "aria-label": "Dismiss", class: "close" });
  notice.replaceChildren(html("div", { class: className },
    html("div", { class: "lines" }, lines.map((line) => html("p", {}, line))),
    html("span", { class: "actions" }, actions, closeButton)));
}

export const notifyFailure = (error) => notify([html("span", { class: "sentence" }, error.message)], [], "failed");

// Returns the notification for an edit response. It reports only effects that the server measured after the edit.
export function describeEdit({ saved, removed, effects, warnings, mode, add }, isUndo) {
  const changes = [
    saved.length > 0 && [isUndo ? "Restored " : "Saved ", formatList(saved.slice(0, MAX_LISTED_RULES).map(code)), ". "],
    removed.length > 0 && ["Removed ", formatList(removed.slice(0, MAX_LISTED_RULES).map(code)), ". "],
  ].filter(Boolean);
  const warningLines = [...effects.flatMap(describeUnappliedTerms), ...warnings];
  const effectLines = effects.map(describeEffect).filter(Boolean);
  const hasNoEffect = changes.length > 0 && effects.length > 0 && !effectLines.length && !warningLines.length;
  return {
    hasWarnings: warningLines.length > 0,
    lines: [
      [isUndo && "Undone. ", changes.length ? changes : "The rules already say that."],
      ...effectLines,
      ...warningLines,
      hasNoEffect && ["This changes no term of ", formatList(effects.map(({ text }) => `“${text}”`), " or "), "."],
      add === "none" && ["No search gains anything while the index has ", code("--add none"), "."],
      mode !== "on" && `The proxy's mode is ${mode}, so its results do not change yet.`,
    ].filter(Boolean),
  };
}

function formatTerms(terms) {
  const omittedCount = terms.length - MAX_LISTED_TERMS;
  return formatList([...terms.slice(0, MAX_LISTED_TERMS).map(bold), ...(omittedCount > 0 ? [`${omittedCount} more`] : [])]);
}

// Returns a predicate such as "lowers documents with scooter" for an entry of `fields.expander.rules`.
export const describeQueryRule = ({ kind, source, term }) => ({
  replace: ["replaces ", bold(source), " with ", bold(term)],
  delete: ["ignores ", bold(source)],
  raise: ["raises documents with ", bold(term)],
  lower: ["lowers documents with ", bold(term)],
})[kind];

function describeEffect({ text, applied, unapplied, gained, lost, promoted, demoted, matches }) {
  const clauses = [
    ...applied.map((rule) => ["now ", describeQueryRule(rule)]),
    ...unapplied.map((rule) => ["no longer ", describeQueryRule(rule)]),
    lost.length > 0 && ["no longer gains ", formatTerms(lost)],
    gained.length > 0 && ["now gains ", formatTerms(gained)],
    promoted.length > 0 && ["now has ", formatTerms(promoted), " by a rule"],
    demoted.length > 0 && ["still gains ", formatTerms(demoted), " from the model"],
  ].filter(Boolean);
  if (!clauses.length) return null;
  const [oldCount, newCount] = matches ?? [];
  const comparison = oldCount === newCount ? "as before" : `against ${formatNumber(oldCount)} before`;
  return [`“${text}” `, formatList(clauses, ", and "), ".", matches && ` It has ${formatCount(newCount, "match", "matches")}, ${comparison}.`];
}

// Describes accepted terms that are not added, and blocked terms that are still added.
function describeUnappliedTerms({ text, missing, remaining }) {
  const describeCause = ({ block, reason }) => (block ? [": ", code(block), " wins"] : reason && `: ${reason}`);
  return [
    ...missing.slice(0, MAX_LISTED_TERMS).map((rejection) => [`“${text}” does not gain `, bold(rejection.term), describeCause(rejection), "."]),
    ...(remaining.length ? [[`“${text}” still gains `, formatTerms(remaining), "."]] : []),
  ];
}
