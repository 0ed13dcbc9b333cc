// The bar at the bottom: the classes, the box that finds or adds one, and the other answers.

import { answer, giveClass, undo } from "./answers.js";
import { byId, count, element, key, patch } from "./dom.js";
import { frame, targets } from "./selection.js";
import { NO_CLASS, SKIPPED, classNames, store, view } from "./store.js";

const input = byId("class-name");

export function findClass() {
  byId("zoomed").close();
  input.focus();
}

export function drawToolbar() {
  const typed = input.value.trim();
  const button = (name, text, digit) =>
    element(
      "button",
      { "data-key": name, class: typed !== "" && name === meant(typed) && "main", tabindex: !typed && -1, onclick: () => give(name) },
      element("span", {}, text),
      !typed && digit <= 9 && key(String(digit)),
    );
  const found = matches(typed).map(({ name, key }) => button(name, name, key));
  const addition = typed !== "" && !classNames().includes(typed) && button(typed, `Add “${typed}”`);
  patch(byId("palette"), meant(typed) === typed ? [addition, found] : [found, addition]);
  patch(byId("selected"), view.selected.size > 0 && `${count(view.selected.size, "photo")} selected`);
  byId("undo").disabled = !store.status.last_step;
  byId("undo").title = store.status.last_step ? `Undo ${store.status.last_step}` : "";
}

/** The exact name first, then those that start with the text, then those that hold it. */
function matches(typed) {
  const place = ({ name }) => name.toLowerCase().indexOf(typed.toLowerCase());
  const rank = (one) => (one.name === typed ? -1 : Math.min(1, place(one)));
  return store.status.classes.filter((one) => place(one) >= 0).sort((a, b) => rank(a) - rank(b));
}

/** Enter completes a name that only one class starts with. Any other text is a class as it stands. */
function meant(typed) {
  const starting = matches(typed).map(({ name }) => name).filter((name) => name.toLowerCase().startsWith(typed.toLowerCase()));
  const same = starting.find((name) => name.toLowerCase() === typed.toLowerCase());
  return same ?? (starting.length === 1 ? starting[0] : typed);
}

/** What was typed stays if the answer is refused, to be given again. */
function give(name) {
  if (!giveClass(name)) return;
  input.value = "";
  input.blur();
  frame(view.framed);
}

input.oninput = drawToolbar;
input.onkeydown = (event) => {
  const typed = input.value.trim();
  if (event.key === "Enter" && typed && !event.isComposing) {
    event.preventDefault(); // or it would press the photo that gets the focus
    give(event.shiftKey ? typed : meant(typed));
  }
};
byId("none").onclick = () => answer(targets(), NO_CLASS);
byId("skip").onclick = () => answer(targets(), SKIPPED);
byId("undo").onclick = undo;
