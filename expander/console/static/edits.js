// Rule edits, and the buttons that submit them.

import { button, html, tag } from "./dom.js";
import { describeEdit, notify, notifyFailure } from "./notice.js";
import { callApi, getSearchParameters, getState, refresh } from "./session.js";

// Edits run sequentially, so that rapid key presses are not lost. A duplicate of a pending edit is dropped.
const pendingEdits = new Set();
let queueTail = Promise.resolve();
let undoParameters = null;

const enqueue = (task) => (queueTail = queueTail.then(task));

// `editParameters` may include the search on which to report the effect. Resolves to whether the edit succeeded.
export async function submitEdit(action, editParameters, onError = notifyFailure) {
  const { view, index, pov } = getState();
  const parameters = { index, ...{ search: getSearchParameters(), words: { pov } }[view], ...editParameters };
  const editKey = JSON.stringify([action, parameters]);
  if (pendingEdits.has(editKey)) return false;
  pendingEdits.add(editKey);
  return enqueue(() => applyEdit(action, parameters, onError)).finally(() => pendingEdits.delete(editKey));
}

export const undoEdit = () =>
  enqueue(() => (undoParameters ? applyEdit("undo", undoParameters, notifyFailure) : notify(["There is no change to undo."])));

// Sends the edit and renders the view again before it shows the notification.
async function applyEdit(action, parameters, onError) {
  try {
    const response = await callApi(`rules/${action}`, parameters);
    if (action === "undo") undoParameters = null;
    else if (response.saved.length || response.removed.length) undoParameters = { ...parameters, revision: response.revision };
    await refresh();
    const { lines, hasWarnings } = describeEdit(response, action === "undo");
    const blockedTerm = response.effects.flatMap(({ missing }) => missing).find(({ block }) => block);
    notify(lines, [
      blockedTerm && button("Lift the block", () => submitEdit("remove", { ...parameters, line: blockedTerm.block })),
      undoParameters && button(["Undo", html("kbd", { "aria-hidden": "true" }, "U")], undoEdit, { "aria-keyshortcuts": "U" }),
    ], hasWarnings ? "warning" : "");
    return true;
  } catch (error) {
    onError(error);
    return false;
  }
}

export const renderUnblockButton = (line, parameters = {}) =>
  button("Lift", () => submitEdit("remove", { ...parameters, line }), { title: `Remove ${line}`, "aria-label": `Lift ${line}` });

// Renders a row that keyboard shortcuts can focus and act on. `data-key` restores its focus after an edit.
export const renderPairRow = ({ source, term, accepted, block }, ...children) =>
  html("li", { class: `pair${accepted || block ? " decided" : ""}`, tabindex: -1, "data-key": `pair ${source} ${term}` }, children);

export const renderRuleStatusTag = ({ accepted, block }) => (block ? tag("blocked", "down", block) : accepted && tag("rule", "up"));

// Renders Accept and Block, or only the button for `onlyAction`. Other options are sent with the edit.
export function renderEditButtons({ source, term, accepted, block }, { onlyAction, ...parameters } = {}) {
  const renderButton = (text, action, title) => (!onlyAction || onlyAction === action) &&
    button(text, () => submitEdit(action, { source, term, ...parameters }), { class: action, title, "aria-label": `${text} ${term} for ${source}` });
  return html("span", { class: "actions" },
    !accepted && renderButton("Accept", "accept", "Write a rule: always use it as a substitute"),
    block ? renderUnblockButton(block, parameters) : renderButton("Block", "block", "Never add either word for the other"));
}
