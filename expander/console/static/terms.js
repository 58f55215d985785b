// Cards for the added terms, topic words, blocks and rejected candidates of a search.

import { bold, button, card, code, collapsible, formatCount, formatList, hint, html, meter, muted, rowList, tag } from "./dom.js";
import { renderEditButtons, renderPairRow, renderUnblockButton, submitEdit } from "./edits.js";
import { describeQueryRule } from "./notice.js";
import { buildHash } from "./session.js";

const VISIBLE_TERM_COUNT = 6;
const VISIBLE_TOPIC_WORD_COUNT = 10;
const SECTIONS = [
  ["Corrections", "The likely spelling. The typed word is searched too.", ({ origin }) => origin === "spelling"],
  ["Substitutes", "These may stand in for a typed word.", ({ kind, origin }) => kind === "substitute" && origin !== "spelling"],
  ["Related terms", "These count for less, and never satisfy a required word.", ({ kind }) => kind === "related"],
];

export function renderTermCards({ rules, expansions, lost, topic, blocks, skipped, rejections }) {
  const sections = SECTIONS.map(([title, description, predicate]) => [title, description, expansions.filter(predicate)]);
  return [
    rules.length > 0 && card("Query rules", muted(formatCount(rules.length, "rule")),
      rowList(rules.map((rule) => html("li", {}, html("span", { class: "term" }, "This search ", describeQueryRule(rule)))))),
    card("Expansions", muted(formatCount(expansions.length, "term")),
      !expansions.length && html("p", { class: "none" }, "No term was added."),
      sections.map(([title, description, group]) => group.length > 0 && renderSection(title, description, renderSourceGroups(title, group))),
      lost.length > 0 && renderSection("Only in the serving model", "The staged model does not add these.",
        rowList(lost.map(({ term, source }) => html("li", {}, html("span", { class: "term" }, bold(term), muted(` for ${source}`)), tag("lost", "down")))))),
    topic.length > 0 && renderTopicCard(topic),
    blocks.length + skipped.length > 0 && card("Left alone", null, rowList([blocks.map(renderBlockRow), skipped.map(renderSkippedRow)])),
    rejections.length > 0 && renderRejectionsCard(rejections),
  ];
}

const renderSection = (title, description, ...children) =>
  html("div", { class: "group", role: "group", "aria-label": title }, html("h3", {}, title), hint(description), children);

function renderSourceGroups(title, expansions) {
  return [...Map.groupBy(expansions, ({ source }) => source)].map(([source, group]) => {
    const pov = group[0].pov.filter((word) => !source.split(" ").includes(word));
    const collapsedItems = group.slice(VISIBLE_TERM_COUNT);
    return html("div", { class: "source" },
      html("div", { class: "heading" },
        html("span", { class: "muted" }, "for ",
          html("a", { href: buildHash({ view: "words", word: source }), title: "Show its neighbours" }, source),
          pov.length > 0 && `, seen from ${pov.slice(0, 4).join(", ")}${pov.length > 4 ? "…" : ""}`),
        button("Never expand", () => submitEdit("block", { source }), { class: "quiet", "aria-label": `Never expand ${source}` })),
      rowList(group.slice(0, VISIBLE_TERM_COUNT).map(renderExpansionRow)),
      collapsedItems.length > 0 && collapsible(`${title} ${source}`, `${collapsedItems.length} more`, rowList(collapsedItems.map(renderExpansionRow))));
  });
}

function renderExpansionRow({ term, source, origin, boost, why, is_new: isNew }) {
  const pair = { source, term, accepted: origin === "rule" };
  return renderPairRow(pair,
    html("span", { class: "term" }, bold(term), " ", isNew && tag("new", "up", "The serving model does not add it")),
    meter(boost, "Its boost. A typed word has 1."),
    renderEditButtons(pair),
    html("span", { class: "why muted" }, why.replace(`${term} `, "")));
}

function renderTopicCard(words) {
  const renderChip = (term) => html("li", { class: "chip", "data-key": `topic ${term}`, tabindex: -1 }, term,
    button("×", () => submitEdit("ban", { term }), { title: `Never add ${term} to any search`, "aria-label": `Ban ${term}` }));
  const renderChipList = (terms) => html("ul", { class: "chips" }, terms.map(renderChip));
  const collapsedItems = words.slice(VISIBLE_TOPIC_WORD_COUNT);
  return card("Topic words", muted(formatCount(words.length, "word")),
    hint("These only reorder the leading hits."),
    renderChipList(words.slice(0, VISIBLE_TOPIC_WORD_COUNT)),
    collapsedItems.length > 0 && collapsible("topic", `${collapsedItems.length} more`, renderChipList(collapsedItems)));
}

function renderBlockRow({ line, terms }) {
  const listedTerms = [...terms.slice(0, 4).map(bold), ...(terms.length > 4 ? [`${terms.length - 4} more`] : [])];
  return html("li", { "data-key": `block ${line}`, tabindex: -1 },
    html("span", { class: "term" }, code(line)), renderUnblockButton(line),
    html("span", { class: "why muted" }, terms.length ? ["keeps out ", formatList(listedTerms)] : "keeps the word as it was typed"));
}

const renderSkippedRow = ({ text, reason }) => html("li", {}, text && bold(text), muted(reason));

function renderRejectionsCard(rejections) {
  // List the least frequent reasons first, because they are the most informative.
  const groupsByReason = [...Map.groupBy(rejections, ({ reason }) => reason)].sort(([, left], [, right]) => left.length - right.length);
  const renderRow = (pair) => renderPairRow(pair,
    html("span", { class: "term" }, bold(pair.term), muted(` for ${pair.source}`)), renderEditButtons(pair, { onlyAction: "accept" }));
  return card("Not added", muted(formatCount(rejections.length, "candidate")),
    groupsByReason.map(([reason, group]) => collapsible(`rejected ${reason}`,
      [html("span", { class: "sentence" }, reason), muted(group.slice(0, 3).map(({ term }) => term).join(", "), group.length > 3 && ` and ${group.length - 3} more`)],
      rowList(group.map(renderRow)))));
}
