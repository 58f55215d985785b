// The similarity network diagram. Each path from the word to a neighbour passes through a link: a shared context word.

import { html, svg } from "./dom.js";

// In pixels.
const LINK_SPACING = 29;
const NEIGHBOUR_SPACING = 48;
const TOP_MARGIN = 30;
const NARROW_LAYOUT_WIDTH = 520;

export function renderNetwork(word, neighbours) {
  const container = html("div", { class: "network" });
  let drawnWidth;
  // Redraw at the container's width instead of scaling, so that the labels stay legible on a phone.
  new ResizeObserver(() => {
    const width = container.clientWidth;
    if (!width || width === drawnWidth) return;
    drawnWidth = width;
    requestAnimationFrame(() => container.replaceChildren(drawDiagram(word, neighbours, width)));
  }).observe(container);
  return [container, renderLegend()];
}

function renderLegend() {
  const renderEntry = (pathAttributes, text) =>
    html("span", {}, svg("svg", { width: 26, height: 8 }, svg("path", { d: "M0 4H26", ...pathAttributes })), text);
  return html("p", { class: "legend paths" },
    renderEntry({ "stroke-width": 1.2 }, "a link: the documents use it with both words"),
    renderEntry({ "stroke-width": 3.5 }, "one that says more about them"),
    renderEntry({ class: "propagated" }, "alike without a shared link"));
}

function drawDiagram(word, neighbours, width) {
  const linkTerms = sortLinkTerms(neighbours);
  const height = Math.max(linkTerms.length * LINK_SPACING, neighbours.length * NEIGHBOUR_SPACING);
  const computeY = (index, count) => TOP_MARGIN + ((index + 0.5) * height) / count;
  const widthFractions = width < NARROW_LAYOUT_WIDTH ? [0.21, 0.27, 0.3] : [0.15, 0.19, 0.22];
  const [wordWidth, linkWidth, neighbourWidth] = widthFractions.map((fraction) => fraction * width);
  const wordBox = { x: 1, y: TOP_MARGIN + height / 2, width: wordWidth };
  const linkX = (wordWidth + width - neighbourWidth - linkWidth) / 2 - width * 0.025;
  const linkBoxes = new Map(linkTerms.map((term, index) => [term, { x: linkX, y: computeY(index, linkTerms.length), width: linkWidth }]));
  const maxGain = Math.max(...neighbours.flatMap(({ links }) => links.map(({ gain }) => gain)), 1e-9);

  const paths = [];
  const linkNodes = new Map(linkTerms.map((term) => [term, drawNode(term, linkBoxes.get(term), 21, "link")]));
  const neighbourNodes = neighbours.map(({ term, links }, index) => {
    const box = { x: width - neighbourWidth - 1, y: computeY(index, neighbours.length), width: neighbourWidth };
    const neighbourPaths = links.map((link) => {
      const linkBox = linkBoxes.get(link.term);
      const strokeWidth = 1 + 2.5 * Math.sqrt(Math.max(link.gain, 0) / maxGain);
      return svg("path", { d: buildCurve(wordBox, linkBox) + buildCurve(linkBox, box), "stroke-width": strokeWidth });
    });
    if (!links.length) neighbourPaths.push(svg("path", { d: buildCurve(wordBox, box), class: "propagated" }));
    paths.push(...neighbourPaths);
    const node = drawNode(term, box, 28, "neighbour");
    const connectedElements = [...neighbourPaths, ...links.map((link) => linkNodes.get(link.term))];
    for (const [eventType, isHighlighted] of Object.entries({ mouseenter: true, mouseleave: false })) {
      node.addEventListener(eventType, () => connectedElements.forEach((element) => element.classList.toggle("highlighted", isHighlighted)));
    }
    return node;
  });

  const drawCaption = (text, x) => svg("text", { x, y: 14, class: "caption" }, text);
  return svg("svg", { width, height: TOP_MARGIN + height, role: "img", "aria-label": `The links that ${word} shares with its neighbours` },
    drawCaption("shared links", linkX + linkWidth / 2), drawCaption("neighbours", width - neighbourWidth / 2),
    paths, [...linkNodes.values()], neighbourNodes, drawNode(word, wordBox, 36, "centre"));
}

// Sorts the link terms by the mean index of their neighbours (the barycenter heuristic), to reduce crossings.
function sortLinkTerms(neighbours) {
  const edges = neighbours.flatMap(({ links }, index) => links.map(({ term }) => ({ term, index })));
  const edgesByTerm = Map.groupBy(edges, ({ term }) => term);
  const computeMeanIndex = (term) => edgesByTerm.get(term).reduce((sum, { index }) => sum + index, 0) / edgesByTerm.get(term).length;
  return [...edgesByTerm.keys()].sort((left, right) => computeMeanIndex(left) - computeMeanIndex(right));
}

// Returns SVG path data from the right edge of `startBox` to the left edge of `endBox`.
function buildCurve(startBox, endBox) {
  const startX = startBox.x + startBox.width;
  const controlX = (startX + endBox.x) / 2;
  return `M${startX} ${startBox.y}C${controlX} ${startBox.y} ${controlX} ${endBox.y} ${endBox.x} ${endBox.y}`;
}

function drawNode(label, { x, y, width }, height, nodeType) {
  const characterWidth = nodeType === "link" ? 6.4 : 7.4;
  const maxLength = Math.floor((width - 8) / characterWidth);
  const visibleLabel = label.length > maxLength ? `${label.slice(0, maxLength - 1)}…` : label;
  return svg("g", { class: nodeType },
    svg("title", {}, label),
    svg("rect", { x, y: y - height / 2, width, height, rx: nodeType === "link" ? 5 : height / 2 }),
    svg("text", { x: x + width / 2, y }, visibleLabel));
}
