// Photos that deserve a second look, each beside its nearest labelled ones.

import { count, element } from "./dom.js";
import { NO_CLASS, inWords, labelOf, redraw, store, view } from "./store.js";
import { thumbnail, tile } from "./tile.js";

let checks = null;

export const checkScreen = {
  /** The list follows the labels until a photo of it is framed, so that no card moves from under the hand. */
  photos() {
    if (view.framed === null) checks = store.status.review?.checks;
    if (!checks) return [];
    return [...checks.suspects, ...checks.pairs.flatMap(({ examples }) => examples), ...checks.unfamiliar].map(({ photo }) => photo);
  },

  draw() {
    const isDue = store.status.review_due !== null;
    const tooFew = isDue ? "Checking the labels…" : "There are too few labels to check. Label a batch or two.";
    if (!checks) return element("p", { class: "empty" }, tooFew);
    const { suspects, pairs, unfamiliar, searched, unanswered } = checks;
    const hint = "Each photo in doubt stands beside the labelled ones that are most like it.";
    const known = (text) => (isDue && view.framed === null ? "Checking the latest labels…" : text);
    const scope = `${searched.toLocaleString("en")} of ${count(unanswered, "unanswered photo")} searched.`;
    return [
      element("div", { class: "lead" }, element("p", {}, hint), element("button", { disabled: view.framed === null, onclick: again }, "Check again")),
      part("Likely wrong labels", suspects.map(secondLook), !suspects.length && known("No label looks wrong.")),
      part("Confused pairs", pairs.map(pair), !pairs.length && known("No two classes are confused more than once.")),
      part("Unfamiliar photos", unfamiliar.map(stranger), unfamiliar.length ? scope : `${scope} ${known("None of them stands out.")}`),
    ];
  },
};

function again() {
  view.framed = null;
  view.selected.clear();
  redraw();
}

function part(title, cards, remark) {
  const list = element("div", { class: "groups list" }, cards);
  return element("div", { class: "part", "data-part": title }, element("h2", {}, title), remark && element("p", { class: "quiet" }, remark), list);
}

function pair({ label, guess, mistakes, examples }) {
  return [element("h3", { class: "whole-row" }, `${label} is taken for ${guess}: ${count(mistakes, "photo")}`), examples.map(secondLook)];
}

function secondLook(doubt) {
  const label = labelOf(doubt.photo);
  const title = label === doubt.guess ? `Now labelled ${inWords(label)}` : `Labelled ${inWords(label)}, looks like ${inWords(doubt.guess)}`;
  return beside(doubt, title, label ? [doubt.guess, null] : [doubt.guess]);
}

const stranger = (doubt) => beside(doubt, "A new class, or none of these?", [...new Set([doubt.guess, NO_CLASS])]);

function beside({ photo, neighbours }, title, choices) {
  const neighbour = (other) =>
    element("figure", { "data-key": other, "data-photo": other }, thumbnail(other, store.photos.get(other).name), element("figcaption", {}, inWords(labelOf(other))));
  return element(
    "section",
    { class: "group doubt", "data-key": photo, "aria-label": title },
    element("header", {}, element("h3", {}, title)),
    element("div", { class: "tiles" }, tile(photo, { choices }), neighbours.map(neighbour)),
  );
}
