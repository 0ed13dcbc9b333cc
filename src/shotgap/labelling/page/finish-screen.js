// Saving the model, and ending.

import { count, element } from "./dom.js";
import { ask, inTurn, redraw, showFailure, store, view } from "./store.js";

let hasAsked = false; // the server says so only in its next answer

export const finishScreen = {
  photos: () => [],

  draw() {
    const { labelled, classes, table, saving, is_multi_label } = store.status;
    const used = classes.filter(({ size }) => size).length;
    const [isEnough, isRunning] = [used >= (is_multi_label ? 1 : 2), hasAsked || saving.is_running];
    const summary = `You have ${count(labelled, "labelled photo")} of ${count(used, "class")}.`;
    return element(
      "div",
      { class: "prose" },
      element("h2", {}, "Finish"),
      element("p", {}, summary, isEnough ? ` Every answer is already in ${table}.` : " A model needs two classes."),
      element(
        "button",
        { id: "save-model", class: "main", "data-key": String(saving.exists), disabled: !isEnough || isRunning, onclick: () => save(saving.exists) },
        saving.exists ? `Replace the model in “${saving.folder}”` : `Save the model as “${saving.folder}”`,
      ),
      element("div", { id: "outcome", role: "status" }, isRunning ? progress : outcomeOf(saving)),
      element("p", {}, "To make the same model later:"),
      element("pre", {}, saving.command),
      element("p", {}, "You can close the page at any time. To go on later, run the same shotgap label command again."),
      element("button", { id: "close", onclick: () => inTurn(close) }, "Close"),
    );
  },
};

export const closedScreen = {
  photos: () => [],
  draw: () => element("p", { class: "empty" }, "shotgap label has ended. You can close this tab."),
};

const progress = [element("progress", { "aria-label": "Fitting" }), " Fitting on all the labels. This can take a few minutes."];

function outcomeOf({ outcome, is_outdated }) {
  if (!outcome) return null;
  return [
    element("p", { class: outcome.is_saved ? "good" : "failure" }, outcome.sentence),
    outcome.is_saved && is_outdated && element("p", { class: "advice" }, "The labels have changed since. Save it again to learn from them."),
    outcome.warnings.map((text) => element("p", { class: "quiet" }, text)),
  ];
}

/** It waits for the answers before it, and no later one waits for it. */
function save(overwrite) {
  hasAsked = true;
  inTurn(() => {
    ask("finish", { overwrite }).catch(showFailure).then(() => {
      hasAsked = false;
      redraw();
    });
  });
}

async function close() {
  await ask("stop");
  view.screen = "closed";
}
