// The keyboard.

import { answer, confirmGroup, giveClass, nextBatch, undo } from "./answers.js";
import { byId } from "./dom.js";
import { show } from "./screens.js";
import { frame, framedInSight, move, photoOf, selectGroup, targets, tileOf, toggle, unselect } from "./selection.js";
import { NO_CLASS, SKIPPED, store, view } from "./store.js";
import { findClass } from "./toolbar.js";
import { toggleHeat, toggleZoom } from "./zoom.js";

const ACTIONS = {
  a: selectGroup,
  c: () => show("check"),
  f: () => show("finish"),
  h: toggleHeat,
  l: () => show("label"),
  m: () => show("classes"),
  n: () => view.screen === "label" && nextBatch(),
  p: showPanel,
  q: () => takeChoice(0),
  s: () => answer(targets(), SKIPPED),
  u: undo,
  w: () => takeChoice(1),
  x: () => answer(targets(), NO_CLASS),
  z: toggleZoom,
  escape: unselect,
  "/": findClass,
  "?": () => byId("keys").showModal(),
};

export function onKeyDown(event) {
  const name = event.key.toLowerCase();
  if (event.target.matches("input")) return name === "escape" && leaveInput(event.target);
  if (event.defaultPrevented || byId("keys").open || (byId("zoomed").open && name === "escape")) return;
  const action = actionFor(event, name);
  // A held key would label photos that nobody has seen, also by pressing a button again and again.
  const isHeld = event.repeat && !name.startsWith("arrow") && name !== "tab";
  if (action || (isHeld && name === "enter")) event.preventDefault();
  if (action && !isHeld) action();
}

/** A photo that Tab has reached is framed. */
export function onKeyUp({ key, target }) {
  if (key === "Tab" && target.matches(".picture")) frame(photoOf(target.parentNode));
}

function actionFor(event, name) {
  if (event.ctrlKey || event.metaKey || event.altKey) return name === "z" && !event.altKey && !event.shiftKey && undo;
  if (name.startsWith("arrow")) return () => move(event.key, event.shiftKey);
  const keyed = store.status.classes.find(({ key }) => String(key) === name);
  if (keyed) return () => giveClass(keyed.name);
  const isOnControl = event.target.matches("button:not(.picture), summary");
  if (name === " ") return !isOnControl && (() => framedInSight().forEach(toggle));
  if (name === "enter" && view.screen === "label") return (event.shiftKey || !isOnControl) && (() => confirmGroup(event.shiftKey));
  return ACTIONS[name];
}

function takeChoice(place) {
  for (const photo of framedInSight()) tileOf(photo).querySelectorAll(".choice")[place]?.click();
}

function showPanel() {
  byId("zoomed").close();
  byId("panel").open = true;
  (document.querySelector(".cause button") ?? byId("headline")).focus();
}

function leaveInput(input) {
  input.blur();
  frame(view.framed);
}
