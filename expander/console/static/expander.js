// Renders `fields.expander` in a results page. It has no dependencies and inserts all strings as text, never as HTML.
//
//   import { renderReason, renderSummary } from "./expander.js";
//   results.before(renderSummary(response, { onToggle: (expand) => search(text, expand) }));
//   item.append(renderReason(hit, { response }));

const DEFAULT_WORDING = {
  corrected: "Showing results for ",
  didYouMean: "Did you mean ",
  dropped: "No result has every word. Not required: ",
  missing: "Missing: ",
  closest: "Showing the closest matches.",
  also: "Also searched: ",
  more: (count) => ` and ${count} more`,
  exact: "Search only for what I typed",
  unexpanded: "Showing only what you typed.",
  expand: "Include similar words",
};
// Scripts that are written without spaces between words.
const UNSPACED_SCRIPT = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;

// Returns an element such as "Showing results for leather sofa. Also searched: couch.", with a button that calls
// `onToggle(false)`. For a search sent with `expand=false`, pass `expanded: false`; the button then calls `onToggle(true)`.
export function renderSummary(response, { expanded = true, onToggle, limit = 5, wording = {} } = {}) {
  const messages = { ...DEFAULT_WORDING, ...wording };
  const sentences = expanded ? buildSentences(response?.fields?.expander ?? {}, messages, limit) : [messages.unexpanded];
  const summary = createElement("p", "expander-summary", ...insertSeparators(sentences, " "));
  summary.hidden = !sentences.length;
  if (onToggle && sentences.length) {
    const button = createElement("button", "expander-toggle", expanded ? messages.exact : messages.expand);
    button.type = "button";
    button.addEventListener("click", () => onToggle(!expanded));
    summary.append(" ", button);
  }
  return summary;
}

function buildSentences({ rewritten, corrected, did_you_mean: suggestion, dropped = [], expansions = [] }, messages, limit) {
  const renderTerm = (text, title = "") => Object.assign(createElement("b", "expander-term", text), { title });
  const addedTerms = expansions.filter((expansion) => !isCorrection(expansion, corrected));
  const uniqueTerms = addedTerms.filter(({ term }, index) => addedTerms.findIndex((other) => other.term === term) === index);
  const termElements = uniqueTerms.slice(0, limit).map(({ term, why }) => renderTerm(term, why));
  const omittedCount = uniqueTerms.length - limit;
  const isRetained = (word) => !dropped.some((droppedWord) => `${tokenize(droppedWord)}` === `${tokenize(word)}`);
  const searchedText = (corrected ?? rewritten)?.split(" ").filter(isRetained).join(" ");
  return [
    dropped.length > 0 &&
      createElement("span", "expander-dropped", messages.dropped, ...insertSeparators(dropped.map((word) => renderTerm(word)), ", "), "."),
    searchedText
      ? createElement("span", "expander-corrected", messages.corrected, renderTerm(searchedText), ".")
      : dropped.length > 0 && messages.closest,
    suggestion && createElement("span", "expander-did-you-mean", messages.didYouMean, renderTerm(suggestion), "?"),
    uniqueTerms.length > 0 &&
      createElement("span", "expander-also", messages.also, ...insertSeparators(termElements, ", "), omittedCount > 0 ? messages.more(omittedCount) : "", "."),
  ].filter(Boolean);
}

// Returns an element that explains which added term matched `hit`. Unless `always` is set, it is hidden if the hit also
// contains the typed word. With `response`, a spelling correction counts as typed, because the summary already shows it.
// For a relaxed search, it also lists the query words that the hit lacks.
export function renderReason(hit, { response, limit = 1, always = false, wording = {} } = {}) {
  const { expander: matches = [], expander_missing: missingWords = [], ...fields } = hit?.fields ?? {};
  const corrected = response?.fields?.expander?.corrected;
  const correctedSources = matches.filter((match) => isCorrection(match, corrected)).map(({ source }) => source);
  const hitText = matches.length ? extractText([hit._source, hit.highlight, fields, correctedSources]) : "";
  const visibleMatches = matches.filter(({ source }) => always || !containsWords(hitText, source));
  const sentences = visibleMatches.slice(0, limit).map(({ why }) => why);
  if (missingWords.length) sentences.push((wording.missing ?? DEFAULT_WORDING.missing) + missingWords.join(", "));
  const reason = createElement("p", "expander-reason", sentences.join("; "));
  reason.hidden = !sentences.length;
  return reason;
}

function isCorrection({ term, source }, corrected = "") {
  const isInCorrected = (phrase) => ` ${tokenize(corrected).join(" ")} `.includes(` ${tokenize(phrase).join(" ")} `);
  return Boolean(corrected) && isInCorrected(term) && !isInCorrected(source);
}

// Returns whether `text` contains every word of `phrase`. An inflection that `stemWord` misses only causes a redundant reason.
function containsWords(text, phrase) {
  if (UNSPACED_SCRIPT.test(phrase)) return text.includes(phrase);
  const stems = new Set(tokenize(text).map(stemWord));
  return tokenize(phrase).every((word) => stems.has(stemWord(word)));
}

const tokenize = (text) => text.normalize("NFD").replace(/\p{Diacritic}/gu, "").toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];

const stemWord = (word) => word.replace(/(?<=.{2}[^s])s$/, "").replace(/(?<=.{3})(ie|ied|ing|ed|e|y)$/, "");

const extractText = (value) => (value && typeof value === "object" ? Object.values(value).map(extractText).join(" ") : String(value ?? ""));

const insertSeparators = (items, separator) => items.flatMap((item, index) => (index ? [separator, item] : [item]));

function createElement(tagName, className, ...children) {
  const element = Object.assign(document.createElement(tagName), { className });
  element.append(...children);
  return element;
}
