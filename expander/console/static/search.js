// The Search view: baseline and expanded results side by side, with the added terms.

import { bold, button, card, code, collapsible, emptyState, formatCount, hint, html, muted, rankChangeTag, tag } from "./dom.js";
import { renderReason, renderSummary } from "./expander.js";
import { notify, notifyFailure } from "./notice.js";
import { callApi, getSearchParameters, navigate } from "./session.js";
import { renderTermCards } from "./terms.js";

// A narrow screen shows one of the three panes at a time.
let selectedPane = "after";

export async function renderSearchView({ q, all, relax, exact }, status) {
  if (!q) {
    return emptyState("See what expansion does to a search",
      "Type a query to compare its results with and without expansion. A point of view steers what is added, and is not searched for.",
      status.too_small && " This index is too small to learn from, so only rules expand its queries.");
  }
  const response = await callApi("search", getSearchParameters());
  const { before, after, terms } = response;
  const canRelax = all && !after.total && !(relax ? relax === "1" : status.relax);
  const relaxButton = canRelax && button("Relax this search", () => navigate({ relax: "1" }));
  const panes = {
    terms: ["Terms", renderTermCards(terms), renderRequestCard(response)],
    before: [before.title, renderResultsCard(before, (hit, rank) => !exact && renderRankDrop(hit, rank, before, after.total))],
    ...(exact ? {} : { after: [after.title, renderResultsCard(after, (hit, rank) => renderRankGain(hit, rank, after, before), relaxButton)] }),
  };
  // A staged-model preview compares two expanded searches, so there is no unexpanded side to toggle to.
  const onToggle = before.fields.expander ? undefined : (expand) => navigate({ exact: expand ? "" : "1" });
  const view = html("div", { class: "search" },
    html("div", { class: "lead", "data-key": "lead", tabindex: -1 },
      renderSummary(after, { expanded: !exact, onToggle }),
      html("p", { class: "legend" }, html("mark", { class: "typed" }, "typed"), html("mark", { class: "added" }, "added"))),
    html("div", { class: "switch panes", role: "group", "aria-label": "Panes" },
      Object.entries(panes).map(([name, [title]]) => button(title, () => showPane(view, (selectedPane = name)), { "data-pane": name }))),
    Object.entries(panes).map(([name, [, ...cards]]) => html("div", { class: `pane ${name}` }, cards)));
  showPane(view, selectedPane in panes ? selectedPane : "before");
  return view;
}

function showPane(view, name) {
  for (const paneButton of view.querySelectorAll("[data-pane]")) paneButton.ariaPressed = paneButton.dataset.pane === name;
  for (const pane of view.querySelectorAll(".pane")) pane.classList.toggle("selected", pane.classList.contains(name));
}

function renderRankGain(hit, rank, side, otherSide) {
  if (hit.other_rank) return rankChangeTag(hit.other_rank, rank, `Rank ${hit.other_rank} in the other list`);
  return otherSide.total > side.others_ranked
    ? tag(`↑ from ${side.others_ranked}+`, "up", `Not in the top ${side.others_ranked} of the other list`)
    : tag("new", "up", "The other search does not find this");
}

function renderRankDrop(hit, rank, side, otherTotal) {
  if (hit.other_rank && hit.other_rank <= side.hits.length) return null;
  if (!hit.other_rank && otherTotal <= side.others_ranked) return tag("lost", "down", "The other search does not find this");
  return tag(`↓ to ${hit.other_rank ?? `${side.others_ranked}+`}`, "down", "Not on the first page of the other list");
}

function renderResultsCard(side, renderRankTag, relaxButton) {
  const items = side.hits.map((hit, index) =>
    html("li", {},
      renderRankTag(hit, index + 1),
      html("h3", { title: `id ${hit.id}, score ${hit.score ?? "none"}` }, renderHighlights(hit.title)),
      html("p", { class: "snippet" }, renderHighlights(hit.snippet)),
      // Show a reason only if the hit ranks higher than in the other list.
      (hit.other_rank ?? Infinity) > index + 1 && renderReason(hit, { response: side })));
  return card(side.title, muted(formatCount(side.total, "match", "matches")),
    items.length ? html("ol", { class: "hits" }, items) : html("p", { class: "none" }, "No document matches. ", relaxButton));
}

const renderHighlights = (segments) => segments.map(([text, label]) => (label ? html("mark", { class: label }, text) : text));

function renderRequestCard({ index, request, rewritten }) {
  const [originalJson, rewrittenJson] = [request, rewritten].map((body) => JSON.stringify(body, null, 1));
  const copyQuery = () => navigator.clipboard.writeText(rewrittenJson).then(() => notify(["Copied the rewritten query."]), notifyFailure);
  return card("The query", button("Copy", copyQuery, { title: "Copy the rewritten query" }),
    hint("Both lists come from this search of ", bold(index), ". Another body gives another order: start the console with ", code("--template"), " to use yours."),
    html("pre", { tabindex: 0, class: "request" }, originalJson.replaceAll(/\n */g, " ")),
    originalJson !== rewrittenJson && collapsible("rewritten", "Show it rewritten", html("pre", { tabindex: 0 }, rewrittenJson)));
}
