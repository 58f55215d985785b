// The Words view: a word's nearest neighbours from a point of view, and its senses.

import { bold, card, emptyState, formatList, hint, html, meter, muted, rankChangeTag, rowList, tag } from "./dom.js";
import { renderEditButtons, renderPairRow, renderRuleStatusTag } from "./edits.js";
import { renderNetwork } from "./network.js";
import { buildHash, callApi } from "./session.js";

// Phrase template for each grammatical role of a link. "$" is the link term, and "…" is either of the two similar words.
const PHRASE_TEMPLATES = {
  "listed with": "… and $",
  example: "… such as $",
  hypernym: "$ such as …",
  modifier: "$ …",
  modified: "… $",
  object: "… $",
  "done to it": "$ the …",
  subject: "$ …",
  "done by it": "the … $",
  predicate: "… is $",
  described: "$ is …",
  part: "the $ of the …",
  owner: "the … of the $",
};
const renderWordLink = (word) => html("a", { href: buildHash({ word }) }, bold(word));

export async function renderWordsView({ word: text, pov }) {
  if (!text) {
    return emptyState("See a word as the model does",
      "Two words are alike when they share links: the words that the documents use with both. A point of view strengthens the links that go with it, so the neighbours change.");
  }
  const { word, source, parts, neighbours, senses } = await callApi("word", { word: text, pov });
  if (!word && neighbours.length) return renderAddedTerms(text, neighbours);
  if (!word) {
    return emptyState(`“${text}” has no neighbours`, "The documents use it too rarely, or it is a code or a stop word. ",
      html("a", { href: buildHash({ view: "search", q: text }) }, "Search for it"), " instead.");
  }
  if (!neighbours.length) {
    return emptyState(`No word is like “${word}”`, pov ? "Try another point of view, or none." : "The documents use it too little.");
  }
  const povControl = pov ? html("a", { href: buildHash({ pov: "" }) }, "Clear the point of view") : muted("no point of view");
  return html("div", { class: "words" },
    word !== text && html("p", { class: "advice" },
      `The network has no entry for “${text}”, so this shows `, bold(word), source === text ? ", which stands for it." : ", a part of it.",
      parts.length > 0 && [" See also ", formatList(parts.map(renderWordLink)), "."]),
    html("div", {},
      card(pov ? `${word}, seen from ${pov}` : word, povControl, renderNetwork(word, neighbours)),
      card("Senses", senses.length > 0 && muted("pick a word as the point of view"), renderSenses(senses, pov))),
    card("Neighbours", muted(pov ? "arrows compare with no point of view" : "most alike first"),
      hint("In a quoted phrase, “…” stands for either word."),
      rowList(neighbours.map((neighbour, index) => renderNeighbourRow({ ...neighbour, source }, pov && index + 1)))));
}

function renderAddedTerms(text, expansions) {
  const renderRow = (pair) => renderPairRow(pair,
    html("span", { class: "term" }, renderWordLink(pair.term), " ", renderRuleStatusTag(pair)), renderEditButtons(pair), html("span", { class: "why muted" }, pair.why));
  return card("Neighbours", null,
    hint(`The documents use “${text}” too rarely for a network. These are the terms that a search for it gains.`), rowList(expansions.map(renderRow)));
}

function renderNeighbourRow(neighbour, rank) {
  const { term, similarity, links, plain_rank: baselineRank } = neighbour;
  const rankTag = rank && (baselineRank ? rankChangeTag(baselineRank, rank, `Rank ${baselineRank} with no point of view`) : tag("new", "up"));
  return renderPairRow(neighbour,
    html("span", { class: "term" }, renderWordLink(term), " ", rankTag, " ", renderRuleStatusTag(neighbour)),
    meter(similarity, "Similarity"),
    renderEditButtons(neighbour),
    html("span", { class: "why muted" }, describeSharedLinks(links)));
}

function describeSharedLinks(links) {
  const phrases = links.map(formatPhrase).filter(Boolean);
  const nearbyTerms = links.filter((link) => !formatPhrase(link)).map(({ term }) => term);
  const descriptions = [phrases.length > 0 && `in ${phrases.join(", ")}`, nearbyTerms.length > 0 && `near ${nearbyTerms.join(", ")}`].filter(Boolean);
  return descriptions.length ? `both appear ${descriptions.join(" and ")}` : "alike, though they share no telling link";
}

function formatPhrase({ term, role }) {
  const [side, preposition] = role.split(" ");
  const template = PHRASE_TEMPLATES[role] ?? { after: `… ${preposition} $`, before: `$ ${preposition} …` }[side];
  return template && `“${template.replace("$", () => term).replaceAll(" ", "\u00a0")}”`;
}

function renderSenses(senses, pov) {
  if (!senses.length) return html("p", { class: "none" }, "The documents show no distinct senses of this word.");
  const renderChip = (word) => html("a", { class: "chip", href: buildHash({ pov: word }), "aria-current": word === pov && "true" }, word);
  return html("ol", { class: "senses" }, senses.map((words) => html("li", {}, words.map(renderChip))));
}
