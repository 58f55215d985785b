// Keyboard shortcuts, double-click suppression, and preservation of the focus across renders.

import { undoEdit } from "./edits.js";

const DOUBLE_CLICK_MILLISECONDS = 900;
const DOUBLE_CLICK_PIXELS = 3;
const getVisibleRows = (view) => [...view.querySelectorAll(".pair")].filter((row) => row.checkVisibility());

export function registerShortcuts(view, getSearchInput) {
  const findInFocusedRow = (selector) => document.activeElement.closest(".pair")?.querySelector(selector);
  const clickAndAdvance = (selector) => {
    const button = findInFocusedRow(selector);
    button?.click();
    if (button?.closest(".queue")) moveFocus(view, 1);
  };
  const actions = {
    "/": () => getSearchInput().select(),
    j: () => moveFocus(view, 1),
    k: () => moveFocus(view, -1),
    a: () => clickAndAdvance("button.accept"),
    b: () => clickAndAdvance("button.block"),
    s: () => findInFocusedRow("a")?.click(),
    u: undoEdit,
  };
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const isTyping = target.matches("input:not([type=checkbox]), select");
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    const arrowShortcut = target.closest(".pair") ? { ArrowDown: "j", ArrowUp: "k" }[key] : target.matches("input") && key === "ArrowDown" && "j";
    const shortcut = arrowShortcut || (!isTyping && (hasModifier ? key === "z" && !event.altKey && "u" : key.toLowerCase()));
    // Key auto-repeat must not edit several rows.
    const isRepeatedEdit = event.repeat && (["a", "b", "u"].includes(shortcut) || key === "Enter");
    if (isRepeatedEdit || Object.hasOwn(actions, shortcut)) event.preventDefault();
    if (!isRepeatedEdit && Object.hasOwn(actions, shortcut)) actions[shortcut]();
  });
}

// Suppresses the second click of a double click, which would hit whatever is rendered at the button's position next.
// This includes slow double clicks, which the browser reports as two single clicks.
export function ignoreDoubleClicks() {
  let firstClick;
  addEventListener("click", (event) => {
    if (!event.detail || !event.target.closest("button:not(.pager)")) return;
    const isSlowDoubleClick = firstClick &&
      Math.hypot(event.x - firstClick.x, event.y - firstClick.y) < DOUBLE_CLICK_PIXELS &&
      event.timeStamp - firstClick.timeStamp < DOUBLE_CLICK_MILLISECONDS;
    if (event.detail > 1 || isSlowDoubleClick) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      firstClick = event;
    }
  }, true);
}

// Focuses the next row (`direction` 1) or the previous row (-1). At the end of a page, loads the adjacent page.
function moveFocus(view, direction) {
  const rows = getVisibleRows(view);
  const index = rows.indexOf(document.activeElement.closest(".pair"));
  const nextRow = rows[index < 0 ? 0 : index + direction];
  if (nextRow) nextRow.focus();
  else view.querySelector(`.pager.${direction > 0 ? "next" : "previous"}:enabled`)?.click();
}

// Saves the focus and the open <details> elements, and returns a function that restores both.
// The focus is restored to a row, never to a button, so that pressing Enter again has no effect.
export function saveViewState(view) {
  const focused = view.contains(document.activeElement) && document.activeElement.closest("[data-key]");
  const focusCandidates = focused ? [focused, focused.nextElementSibling, focused.previousElementSibling, focused.closest("section")] : [];
  const focusKeys = focusCandidates.flatMap((element) => element?.dataset.key ?? []);
  const isKeyboardFocus = document.activeElement.matches(":focus-visible");
  const openKeys = [...view.querySelectorAll("details[open]")].map(({ dataset }) => dataset.key);
  return () => {
    for (const details of view.querySelectorAll("details")) details.open ||= openKeys.includes(details.dataset.key);
    if (!focused) return;
    const elements = focusKeys.map((key) => view.querySelector(`[data-key="${CSS.escape(key)}"]`));
    (elements.find((element) => element?.checkVisibility()) ?? view).focus({ preventScroll: !isKeyboardFocus });
  };
}
