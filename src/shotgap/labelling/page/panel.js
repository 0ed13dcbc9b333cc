// The side panel: the embedding's progress, the accuracy, the advice, and the causes of error.

import { curve } from "./curve.js";
import { byId, count, element, patch, percent } from "./dom.js";
import { show } from "./screens.js";
import { ask, inTurn, store, view } from "./store.js";
import { thumbnail } from "./tile.js";
import { findClass } from "./toolbar.js";

export function drawPanel() {
  const { labelled, pool, review, review_due, lost, table } = store.status;
  const { accuracy, should_stop } = review?.standing ?? {};
  const embedded = pool.is_embedding ? ` · ${Math.floor((100 * pool.embedded) / pool.photos)}% embedded` : "";
  const headline = [
    accuracy ? `${percent(accuracy.mean)}% right` : "no accuracy yet",
    review?.causes.length > 0 && `${count(review.causes.length, "cause")} of error`,
    should_stop && review_due === null && "you can stop",
  ];
  patch(byId("summary"), `${labelled.toLocaleString("en")} of ${count(pool.photos, "photo")} labelled${embedded}`);
  patch(byId("headline"), `Your model: ${headline.filter(Boolean).join(" · ")}`);
  patch(byId("embedding"), embedding(pool));
  patch(byId("standing"), review && standing(review));
  byId("standing").ariaBusy = String(review_due !== null);
  // It has a line of its own, since the next message would hide it at once.
  patch(byId("lost"), lost > 0 && `Another program took ${count(lost, "answer")} out of ${table}. If it saved an old copy, undo that.`);
}

function standing({ standing: { accuracy, advice, should_stop, basis, needs, curve: points }, causes }) {
  const right = store.status.is_multi_label ? "with every label right" : "right";
  return [
    accuracy &&
      element("p", {}, element("b", { id: "accuracy" }, `${percent(accuracy.mean)}%`), ` ${right}, likely ${percent(accuracy.low)} to ${percent(accuracy.high)}%`),
    element("p", { id: "advice", class: should_stop ? "good" : "advice" }, advice),
    causes.map(cause),
    points.length > 0 && curve(points),
    accuracy && element("p", { id: "basis", class: "quiet" }, basis),
    needs.length > 0 && [element("h2", {}, "Classes that need labels"), element("ul", { id: "needs" }, needs.map(need))],
  ];
}

function cause({ name, kind, title, evidence, pictures, remedy }) {
  const picture = ([photo, caption]) =>
    element("figure", { "data-key": photo }, thumbnail(photo, store.photos.get(photo).name), element("figcaption", {}, caption));
  const dismiss = () => inTurn(() => ask("dismiss", { cause: name }));
  return element(
    "article",
    { class: "cause", "data-key": name, "data-kind": kind },
    element("h3", {}, title),
    element("div", { class: "pictures" }, pictures.map(picture)),
    element("details", {}, element("summary", {}, "Why"), element("p", { class: "quiet" }, evidence)),
    element(
      "div",
      { class: "buttons" },
      remedy && element("button", { class: "main", "data-key": remedy.title, onclick: () => act(remedy, kind === "unknown-class") }, remedy.title),
      element("button", { class: "dismiss", onclick: dismiss }, "Dismiss"),
    ),
  );
}

function act({ title, to_label, to_merge: [kept, merged] }, is_new_kind) {
  if (merged) return inTurn(() => ask("rename", { old: merged, new: kept }));
  if (!to_label.length) return show("check");
  inTurn(async () => {
    await ask("offer", { photos: to_label, purpose: title, is_new_kind });
    show("label");
    if (!is_new_kind) return;
    view.selected = new Set(store.status.batch.picks.map(({ photo }) => photo));
    findClass();
  });
}

function need({ name, labels, recall }) {
  const facts = count(labels, "label") + (recall === null ? "" : `, ${percent(recall)}% of them found`);
  return element("li", {}, element("span", {}, name), element("span", { class: "quiet" }, facts));
}

function embedding({ photos, embedded, is_embedding, error, unreadable }) {
  return [
    is_embedding && [
      element("progress", { value: embedded, max: photos, "aria-label": "Embedded" }),
      element("p", { class: "quiet" }, `${embedded.toLocaleString("en")} of ${count(photos, "photo")} embedded. Labelling starts before the end.`),
    ],
    error && element("p", { class: "failure" }, `The embedding has stopped: ${error}`),
    unreadable.length > 0 &&
      element(
        "details",
        {},
        element("summary", {}, `${count(unreadable.length, "photo")} cannot be read`),
        unreadable.slice(0, 50).map((text) => element("p", { class: "quiet" }, text)),
      ),
  ];
}
