// The batch: photos grouped by the model's guess.

import { confirm, nextBatch } from "./answers.js";
import { count, element, key } from "./dom.js";
import { inWords, labelOf, store } from "./store.js";
import { tile } from "./tile.js";

export const labelScreen = {
  photos: () => groups().flatMap(([, picks]) => photosOf(picks)),

  draw() {
    const { picks, purpose } = store.status.batch;
    if (!picks.length) return element("p", { class: "empty" }, whyEmpty());
    const isDone = store.status.is_multi_label && photosOf(picks).every(labelOf);
    const confirmingAll = isDone
      ? element("button", { "data-key": "next", class: "confirm main", onclick: nextBatch }, "Next batch", key("Enter"))
      : picks[0].guesses.length > 0 && confirmButton(picks, "Confirm all", key("⇧ Enter"));
    return [
      element("div", { class: "lead" }, element("p", {}, purpose && element("b", {}, `${purpose}. `), hint(picks)), confirmingAll),
      element("div", { class: "groups list" }, groups().map(group)),
      element("div", { class: "last" }, confirmingAll),
    ];
  },
};

const photosOf = (picks) => picks.map(({ photo }) => photo);

function groups() {
  return [...Map.groupBy(store.status.batch.picks, ({ guesses }) => guesses[0] ?? "")].sort((a, b) => b[1].length - a[1].length);
}

function hint(picks) {
  const toggling = store.status.is_multi_label ? " A class's key gives it or takes it away." : "";
  if (picks[0].guesses.length) return `Correct the exceptions, then confirm the rest.${toggling}`;
  if (store.status.batch.purpose) return "Type its name below. First click any photo that is not of that kind, to unselect it.";
  const when = "Guesses come with the first batch after two photos have different labels.";
  return `Type or click the class of the framed photo below, or select several first.${toggling} ${when}`;
}

function group([guess, picks]) {
  const tileOf = ({ photo, guesses, is_random }) => tile(photo, { guess: guesses[0], choices: guesses.slice(1), badge: is_random && "random" });
  const title = guess ? `${inWords(guess)}?` : "No guess yet";
  return element(
    "section",
    { class: "group", "data-key": `${store.status.batch.number} ${guess}`, "aria-label": title },
    element("header", {}, element("h2", {}, title), guess !== "" && confirmButton(picks, "Confirm")),
    element("div", { class: "tiles" }, picks.map(tileOf)),
  );
}

function confirmButton(picks, text, keys) {
  const open = photosOf(picks).filter((photo) => !labelOf(photo)).length;
  const attributes = { class: keys ? "confirm main" : "confirm", "data-key": store.status.batch.number, disabled: !open };
  return element("button", { ...attributes, onclick: () => confirm(photosOf(picks)) }, text, open > 0 && element("b", {}, String(open)), keys);
}

function whyEmpty() {
  const { pool, labelled, skipped, in_no_class, is_multi_label } = store.status;
  if (pool.error) return "No more photos can be offered, since the embedding has stopped.";
  const isAnswered = labelled + skipped + (is_multi_label ? 0 : in_no_class) >= pool.photos;
  if (!isAnswered) return "Looking at the photos. A batch will appear here in a moment.";
  const aside = skipped ? ` The ${count(skipped, "skipped photo")} can be found under Classes.` : "";
  return `Every photo has an answer. Check the labels, or finish.${aside}`;
}
