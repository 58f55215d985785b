// The Review view: a queue of pairs to accept or block, either suggested by a query log or learned by the model.

import { bold, button, card, code, formatCount, formatNumber, hint, html, muted, rowList } from "./dom.js";
import { renderEditButtons, renderPairRow, renderRuleStatusTag } from "./edits.js";
import { notifyFailure } from "./notice.js";
import { buildHash, callApi, getState, navigate, refresh } from "./session.js";

const ORIGIN_DESCRIPTIONS = {
  variant: "the same word, written another way",
  abbreviation: "one is short for the other",
  wordnet: "a dictionary synonym",
  background: "the closest word in the documents",
  synonym: "a synonym",
};
const SHORTCUTS = [["J", "next"], ["K", "previous"], ["A", "accept"], ["B", "block"], ["S", "search it"], ["U", "undo"]];
let isRebuilding = false;

export async function renderReviewView({ index, filter, page, queue: queueName }) {
  const queue = await callApi("queue", { filter, page: Number.parseInt(page, 10) || 0, learned: queueName === "learned" });
  const renderQueueButton = (text, name) =>
    button(text, () => navigate({ queue: name, page: "" }), { "aria-pressed": String(queue.learned === Boolean(name)) });
  return html("div", { class: "review" },
    queue.has_log
      ? html("div", { class: "switch", role: "group", "aria-label": "Queues" }, renderQueueButton("From the query log", ""), renderQueueButton("Learned substitutes", "learned"))
      : html("p", { class: "advice" }, "To see the rules that would rescue your users' empty searches, give this index a query log: ",
        code(`expander suggest LOG --index ${index}`)),
    renderQueueCard(queue, filter),
    queue.unhelped?.length > 0 && renderQueriesWithoutRule(queue));
}

function renderQueueCard(queue, filter) {
  const emptyMessage = queue.learned ? "The model has learned no substitutes for common words." : "No rule would help the queries that were tried.";
  const renderPageButton = (text, pageOffset, isEnabled) =>
    button(text, () => navigate({ page: queue.page + pageOffset }), { class: `pager ${text.toLowerCase()}`, disabled: !isEnabled });
  return card(queue.learned ? "Learned substitutes" : "Suggested rules", muted(`${formatNumber(queue.waiting)} of ${formatNumber(queue.total)} to review`),
    queue.learned
      ? hint("The proxy already uses these where they fit the query. Accept one to use it always. Common words come first, and mere spellings last.")
      : hint("Each rule gives more hits to a query that finds almost nothing. Those that help the most searches come first. ", renderLogCoverage(queue)),
    queue.total > 0 && html("p", { class: "keys" }, SHORTCUTS.map(([key, description]) => html("span", {}, html("kbd", {}, key), description))),
    queue.total ? rowList(queue.pairs.map(queue.learned ? renderLearnedRow : renderSuggestedRow), "queue")
      : html("p", { class: "none" }, filter ? "No pair matches the filter." : emptyMessage),
    (queue.more || queue.page > 0) && html("div", { class: "pages" }, renderPageButton("Previous", -1, queue.page), renderPageButton("Next", 1, queue.more)));
}

function renderLogCoverage({ tried: triedCount, most: maxCount, queries: queryCount }) {
  const label = triedCount < maxCount ? `Try ${maxCount < queryCount ? "" : "all "}${formatNumber(maxCount)}` : "Try them again";
  return [
    triedCount < queryCount ? `They come from the ${formatNumber(triedCount)} commonest of ${formatNumber(queryCount)} queries. ` : `They come from ${formatCount(queryCount, "query", "queries")}. `,
    button(isRebuilding ? "Trying them…" : label, rebuildQueue, { disabled: isRebuilding }),
  ];
}

// Running a whole log can take minutes, so the page stays interactive during the request.
async function rebuildQueue() {
  isRebuilding = true;
  refresh();
  await callApi("queue", { renew: true }).catch(notifyFailure);
  isRebuilding = false;
  if (getState().view === "review") refresh();
}

const renderSearchLink = (q, all) =>
  html("a", { href: buildHash({ view: "search", q, all, pov: "", exact: "", staged: "" }), title: "Search for it" }, q);

function renderQueueRow(pair, searchParameters, statistics, ...details) {
  return renderPairRow(pair,
    html("span", { class: "term" }, pair.source, pair.both_ways ? " ↔ " : " → ", bold(pair.term), " ", renderRuleStatusTag(pair)),
    html("span", { class: "figures" }, statistics),
    renderEditButtons(pair, { both_ways: pair.both_ways, ...searchParameters }),
    html("span", { class: "why muted" }, details));
}

function renderSuggestedRow(pair) {
  const { query, hits, gained, searches, titles, other_queries: otherQueries } = pair;
  return renderQueueRow(pair, { q: query, all: true, relax: false },
    [html("span", {}, bold(formatNumber(searches)), searches === 1 ? " search" : " searches"), html("span", {}, bold(`+${formatNumber(gained)}`), gained === 1 ? " hit" : " hits")],
    renderSearchLink(query, "1"), otherQueries.length > 0 && ` and ${formatCount(otherQueries.length, "other query", "other queries")}`,
    ` · ${formatCount(hits, "hit")} without the rule · ${pair.why}`,
    html("span", { class: "titles" }, titles.map((title) => html("span", { title }, title))));
}

function renderLearnedRow(pair) {
  return renderQueueRow(pair, {}, html("span", {}, "up to ", bold(`+${formatNumber(pair.at_most)}`), " hits"),
    renderSearchLink(pair.source, ""), ` · ${ORIGIN_DESCRIPTIONS[pair.origin] ?? pair.origin}`);
}

function renderQueriesWithoutRule({ unhelped: queriesWithoutRule, unhelped_total: total }) {
  return card("No rule found", muted(formatCount(total, "query", "queries")),
    hint("These also find almost nothing. They may need a rule of your own, a relaxed search, or documents that you lack."),
    rowList(queriesWithoutRule.map(({ query, searches, hits }) => html("li", {},
      html("span", { class: "term" }, renderSearchLink(query, "1")), muted(`${formatCount(searches, "search", "searches")}, ${formatCount(hits, "hit")}`)))));
}
