// DOM helpers. Strings become text nodes and are never parsed, so documents and rules cannot inject markup.
// Element factories are named after the element that they create.

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const html = (tagName, attributes = {}, ...children) => populateElement(document.createElement(tagName), attributes, children);

export const svg = (tagName, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tagName), attributes, children);

export const button = (text, onclick, attributes = {}) => html("button", { type: "button", onclick, ...attributes }, text);

export const tag = (text, className = "", title) => html("span", { class: `tag ${className}`, title }, text);

export const muted = (...children) => html("span", { class: "muted" }, children);

export const bold = (text) => html("b", {}, text);

export const code = (text) => html("code", {}, text);

export const hint = (...children) => html("p", { class: "hint" }, children);

export const rowList = (items, className = "") => html("ul", { class: `rows ${className}` }, items);

// `key` identifies the element across renders, so that it stays open.
export const collapsible = (key, summary, ...children) =>
  html("details", { "data-key": key }, html("summary", {}, summary), children);

export const emptyState = (title, ...text) => html("div", { class: "empty" }, html("h2", {}, title), html("p", {}, text));

export const card = (title, aside, ...children) =>
  html("section", { class: "card", "aria-label": title, "data-key": title, tabindex: -1 },
    html("div", { class: "heading" }, html("h2", {}, title), aside), children);

export const meter = (value, label, max = 1) =>
  html("span", { class: "amount", title: label },
    html("meter", { max, value, "aria-label": label }), value.toFixed(2));

// Returns null if the rank is unchanged.
export function rankChangeTag(oldRank, newRank, title) {
  if (oldRank === newRank) return null;
  return oldRank > newRank ? tag(`↑ ${oldRank - newRank}`, "up", title) : tag(`↓ ${newRank - oldRank}`, "down", title);
}

// Returns child nodes that read "a, b and c".
export const formatList = (items, lastSeparator = " and ") =>
  items.map((item, index) => [index > 0 && (index < items.length - 1 ? ", " : lastSeparator), item]);

export const formatNumber = (number) => number.toLocaleString("en");

export const formatCount = (count, singular, plural = `${singular}s`) => `${formatNumber(count)} ${count === 1 ? singular : plural}`;
