// Starts the page, draws all of it whenever anything changes, and keeps it in step with the server.

import { nextBatch } from "./answers.js";
import { byId, patch } from "./dom.js";
import { onKeyDown, onKeyUp } from "./keys.js";
import { drawPanel } from "./panel.js";
import { drawScreen, makeRoom, show } from "./screens.js";
import { isUnseen } from "./selection.js";
import { ask, labelOf, onChange, say, showFailure, store, view } from "./store.js";
import { drawToolbar } from "./toolbar.js";
import { drawZoom } from "./zoom.js";

const POLL = 500; // milliseconds

let asked = {}; // what was last asked for, so that nothing is asked for twice
let isReviewing = false;
let isOutOfStep = false;

const isOpen = () => store.status !== null && view.screen !== "closed";

function draw() {
  patch(byId("message"), store.message);
  byId("message").classList.toggle("failure", store.isFailure);
  if (!store.status) return;
  [drawScreen, drawPanel, drawToolbar, drawZoom].forEach((part) => part());
  if (isOpen() && !store.turns) askForWhatIsDue();
  document.body.ariaBusy = String(store.turns > 0 || isUnseen());
}

/** The batch comes first, since the user waits for it. The review takes seconds, and nothing waits for that. */
function askForWhatIsDue() {
  const { batch, labelled, skipped, in_no_class, pool, review_due, is_multi_label } = store.status;
  const isDone = !batch.picks.length || (!is_multi_label && batch.picks.every(({ photo }) => labelOf(photo)));
  const grounds = JSON.stringify([batch.number, labelled, skipped, in_no_class, pool.embedded, pool.is_embedding]);
  if (view.screen === "label" && isDone && asked.batch !== grounds) {
    asked.batch = grounds;
    nextBatch();
  } else if (review_due !== null && asked.review !== review_due && !isReviewing) {
    [asked.review, isReviewing] = [review_due, true];
    ask("review").catch(showFailure).then(() => {
      isReviewing = false;
      draw();
    });
  }
}

async function catchUp() {
  if (document.hidden || view.screen === "closed") return;
  try {
    await ask("status");
  } catch (error) {
    isOutOfStep = true;
    return view.screen === "closed" || showFailure(error);
  }
  if (!isOutOfStep) return;
  [isOutOfStep, asked] = [false, {}];
  say(""); // such as a table that has been mended
}

async function keepInStep() {
  await catchUp();
  setTimeout(keepInStep, POLL);
}

/** The second click of a double click would answer whichever photo the first has led to. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button:not(.picture)")) return;
  event.stopPropagation();
  event.preventDefault();
}

onChange(draw);
for (const button of document.querySelectorAll("nav button")) button.onclick = () => isOpen() && show(button.dataset.screen);
byId("show-keys").onclick = () => byId("keys").showModal();
makeRoom();
for (const type of ["mousedown", "click"]) document.addEventListener(type, ignoreSecondClick, { capture: true });
document.addEventListener("keydown", (event) => isOpen() && onKeyDown(event));
document.addEventListener("keyup", (event) => isOpen() && onKeyUp(event));
document.addEventListener("visibilitychange", catchUp);
keepInStep();
