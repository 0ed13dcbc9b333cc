// A screen has `photos()`, those that it will show, and `draw()`. It may have `enter()`.

import { checkScreen } from "./check-screen.js";
import { classesScreen } from "./classes-screen.js";
import { byId, patch } from "./dom.js";
import { closedScreen, finishScreen } from "./finish-screen.js";
import { labelScreen } from "./label-screen.js";
import { frame, noteListed } from "./selection.js";
import { labelOf, redraw, store, view } from "./store.js";

const SCREENS = { label: labelScreen, check: checkScreen, classes: classesScreen, finish: finishScreen, closed: closedScreen };

let drawn = "";

const wide = matchMedia("(min-width: 56rem)");

/** On a narrow screen the panel lies above the photos. */
export const makeRoom = () => (byId("panel").open = wide.matches);
wide.onchange = makeRoom;

export function show(name) {
  byId("zoomed").close();
  makeRoom();
  Object.assign(view, { screen: name, framed: null, selected: new Set() });
  SCREENS[name].enter?.();
  byId("screen").focus({ preventScroll: true });
  drawn = "";
  redraw();
}

export function drawScreen() {
  const [screen, isBatch] = [SCREENS[view.screen], view.screen === "label"];
  const [photos, edition] = [screen.photos(), isBatch ? store.status.batch.number : view.screen];
  const isAnother = drawn !== String(edition);
  noteListed(photos, edition);
  drawn = String(edition);
  document.body.dataset.shown = view.screen;
  for (const button of document.querySelectorAll("nav button")) {
    button.setAttribute("aria-current", button.dataset.screen === view.screen ? "page" : "false");
  }
  patch(byId("screen"), screen.draw());
  if (!isAnother) return;
  for (const node of [byId("screen"), byId("columns")]) node.scrollTo(0, 0);
  // Only a batch frames a photo unasked. Someone who is typing a class name is left to it.
  const typing = document.activeElement.closest("input");
  if (isBatch && photos.length) frame(photos.find((photo) => !labelOf(photo)) ?? photos[0]);
  typing?.focus();
}
