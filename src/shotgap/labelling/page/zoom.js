// The framed photo, enlarged, and its heat map.

import { byId, element, key, patch } from "./dom.js";
import { frame, framedInSight, tileOf } from "./selection.js";
import { redraw, say, store, view } from "./store.js";
import { described } from "./tile.js";

const zoomed = byId("zoomed");

export function toggleZoom() {
  if (zoomed.open) return zoomed.close();
  if (view.framed !== null || framedInSight().length) zoomed.showModal();
  redraw();
}

export function toggleHeat() {
  if (!store.status.review?.checks) return say("A heat map takes a model, and there are too few labels for one.", true);
  view.showsHeat = !(view.showsHeat && zoomed.open);
  if (!zoomed.open) toggleZoom();
  redraw();
}

export function drawZoom() {
  const photo = view.framed;
  if (photo === null) zoomed.close();
  if (!zoomed.open) return patch(zoomed);
  const caption = `${store.photos.get(photo).name}: ${described(photo, tileOf(photo).dataset.guess)}`;
  // Each photo has pictures of its own, so that the last one never shows while the next is loading.
  const picture = (form, alt) => element("img", { "data-key": `${photo} ${form}`, class: form, src: `pictures/${photo}/${form}`, alt });
  const showsHeat = view.showsHeat && Boolean(store.status.review?.checks);
  patch(
    zoomed,
    element("div", { class: "layers" }, picture("large", caption), showsHeat && picture("heat", "Its heat map")),
    element(
      "div",
      { class: "buttons" },
      element("span", { id: "caption", "aria-live": "polite" }, caption),
      element("button", { id: "heat", "aria-pressed": String(showsHeat), onclick: toggleHeat }, "Heat map", key("H")),
      element("button", { onclick: toggleZoom }, "Close", key("Esc")),
    ),
    showsHeat && element("p", { class: "quiet" }, "From pink through red to yellow: the evidence for what the model now takes it for."),
    store.isFailure && element("p", { class: "failure" }, store.message),
  );
}

byId("zoom").onclick = toggleZoom;
zoomed.onclose = () => (document.activeElement.matches("input") ? redraw() : frame(view.framed));
