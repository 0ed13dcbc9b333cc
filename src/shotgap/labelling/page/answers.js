// Giving labels, and taking them back. An answer is bound to its photos at the moment that it is given.

import { byId } from "./dom.js";
import { frame, frameNextOpen, framedInSight, groupOf, isUnseen, photoOf, targets, tileOf, tiles } from "./selection.js";
import { NO_CLASS, SKIPPED, ask, classNames, inTurn, labelOf, say, store, view } from "./store.js";

/** That label, in the place of what they have. */
export function answer(photos, label) {
  if (save(photos, () => label)) moveOn(photos);
}

/** A class by its key or button, or one that was typed; among several labels, given or taken away. Whether it was. */
export function giveClass(name) {
  const isNew = !classNames().includes(name);
  if (isNew && view.framed === null && !view.selected.size) {
    inTurn(() => ask("add_class", { name }));
    return true;
  }
  const photos = targets();
  const had = new Map(photos.map((photo) => [photo, labelsIn(labelOf(photo) || tileOf(photo).dataset.guess)]));
  const isTakenAway = [...had.values()].every((own) => own.includes(name));
  const toggled = (photo, one) => [...had.get(photo).filter((own) => own !== one), ...(isTakenAway ? [] : [one])];
  if (store.status.is_multi_label) return save(photos, (photo, one = name) => joined(toggled(photo, one)), isNew && name);
  const isTaken = save(photos, (_, one = name) => one, isNew && name);
  if (isTaken) moveOn(photos);
  return isTaken;
}

/** Their guesses, for those of the photos that have no answer. */
export function confirm(photos) {
  const guessed = photos.filter((photo) => tileOf(photo).dataset.guess && !labelOf(photo));
  if (guessed.length && !save(guessed, (photo) => tileOf(photo).dataset.guess)) return;
  if (!guessed.length && !store.status.is_multi_label) say("No guess here waits to be confirmed.");
  view.framed = photos.at(-1);
  if (byId("zoomed").open || guessed.length || photos.every(labelOf)) frameNextOpen();
  // With several labels, a photo's first is not its last, so the batch stays until it is confirmed.
  if (store.status.is_multi_label && tiles().map(photoOf).every(labelOf)) nextBatch();
}

export function confirmGroup(isAll) {
  const [framed] = isAll && !byId("zoomed").open ? [view.framed] : framedInSight();
  if (framed === undefined || framed === null) return;
  const photos = byId("zoomed").open ? [framed] : tiles(isAll ? undefined : groupOf(framed)).map(photoOf);
  if (photos.some((photo) => tileOf(photo).dataset.guess)) confirm(photos);
  else if (store.status.is_multi_label && tiles().map(photoOf).every(labelOf)) nextBatch();
  else frameNextOpen();
}

export function nextBatch() {
  const after = store.status.batch.number;
  inTurn(() => ask("advance", { after }));
}

export function undo() {
  view.undoing += 1;
  inTurn(async () => {
    const { photos } = await ask("undo").finally(() => (view.undoing -= 1));
    view.selected.clear();
    frame(tiles().map(photoOf).find((photo) => photos.includes(photo)) ?? view.framed);
  });
}

/** Whether it was taken. A `newClass` is added first, and `labelFor` then gets the name that the server gave it. */
function save(photos, labelFor, newClass) {
  if (!photos.length) return false;
  if (isUnseen() || view.undoing) {
    const why = view.undoing ? "The undo was not shown yet" : "These photos had only just appeared";
    // In turn, or the undo's own message would hide it.
    inTurn(() => say(`${why}, so that answer was not saved.`, true));
    return false;
  }
  const changes = photos.map((photo) => ({ photo, label: labelFor(photo), seen: labelOf(photo) }));
  changes.forEach((change) => view.saving.set(change.photo, change));
  view.selected.clear();
  inTurn(async () => {
    try {
      const name = newClass && (await ask("add_class", { name: newClass })).name;
      await ask("assign", { changes: changes.map((one) => (name ? { ...one, label: labelFor(one.photo, name) } : one)) });
    } finally {
      changes.forEach((change) => view.saving.get(change.photo) === change && view.saving.delete(change.photo));
    }
  });
  frame(view.framed);
  return true;
}

/** Never out of the group, so that Enter then confirms the group that was corrected. */
function moveOn(photos) {
  if (view.screen === "label" && photos.includes(view.framed)) frameNextOpen(groupOf(view.framed));
}

const labelsIn = (label = "") => label.split(";").filter((one) => !["", NO_CLASS, SKIPPED].includes(one));
const joined = (labels) => labels.toSorted(byCodePoint).join(";") || NO_CLASS;

/** As the server sorts. */
function byCodePoint(a, b) {
  const [first, second] = [a, b].map((text) => [...text].map((one) => one.codePointAt(0).toString(16).padStart(6, "0")).join(""));
  return first < second ? -1 : 1;
}
