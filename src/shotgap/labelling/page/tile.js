// One photo that can be answered, with its label and the answers that one click gives it.

import { answer } from "./answers.js";
import { byId, element, key } from "./dom.js";
import { selectUpTo, toggle } from "./selection.js";
import { NO_CLASS, SKIPPED, inWords, labelOf, store, view } from "./store.js";

const CHOICE_KEYS = ["Q", "W"];

export function tile(photo, { guess, choices = [], badge } = {}) {
  const [{ name }, label, isFramed] = [store.photos.get(photo), labelOf(photo), photo === view.framed];
  const picture = element(
    "button",
    {
      class: "picture",
      title: name,
      "aria-label": `${name}: ${described(photo, guess)}`,
      "aria-pressed": String(view.selected.has(photo)),
      tabindex: isFramed || view.framed === null ? 0 : -1,
      onclick: (event) => (event.shiftKey ? selectUpTo(photo) : toggle(photo)),
      ondblclick: () => byId("zoom").click(),
    },
    thumbnail(photo, ""),
    badge && element("span", { class: "badge" }, badge),
  );
  const kinds = {
    tile: true,
    current: isFramed,
    saving: view.saving.has(photo),
    saved: label !== "" && !view.saving.has(photo),
    "set-aside": label === SKIPPED || (label === NO_CLASS && !store.status.is_multi_label),
  };
  return element(
    "div",
    { class: Object.keys(kinds).filter((kind) => kinds[kind]).join(" "), "data-key": photo, "data-photo": photo, "data-guess": guess },
    picture,
    element("p", { title: label }, inWords(label) || "no label yet"),
    choices.map((choice, place) => choiceButton(photo, choice, place)),
  );
}

export const thumbnail = (photo, alt) =>
  element("img", { "data-key": photo, src: `pictures/${photo}/small`, alt, loading: "lazy", draggable: "false" });

export const described = (photo, guess) => inWords(labelOf(photo)) || (guess ? `no label yet; ${inWords(guess)}?` : "no label yet");

/** A choice is a label, or null to keep the one that is shown. */
function choiceButton(photo, choice, place) {
  function onclick() {
    view.framed = photo;
    answer([photo], choice ?? labelOf(photo));
  }
  const text = choice === null ? "Keep" : inWords(choice);
  const attributes = { class: "choice", "data-key": choice, "aria-label": `${text}, for ${store.photos.get(photo).name}` };
  return element("button", { ...attributes, tabindex: -1, onclick }, element("span", {}, text), key(CHOICE_KEYS[place]));
}
