// Adding, renaming and merging classes, and looking through the photos of one.

import { count, element } from "./dom.js";
import { NO_CLASS, SKIPPED, ask, classNames, inTurn, redraw, store, view } from "./store.js";
import { tile } from "./tile.js";

const AT_ONCE = 60;

let opened = null; // its name; its photos as of the click, so that one that is relabelled stays in sight; and what is typed

export const classesScreen = {
  enter: () => (opened = null),

  photos() {
    if (![...classNames(), NO_CLASS, SKIPPED].includes(opened?.name)) opened = null;
    return opened?.photos.slice(0, opened.shown) ?? [];
  },

  draw() {
    const { classes, in_no_class, skipped } = store.status;
    const aside = [{ name: NO_CLASS, size: in_no_class }, { name: SKIPPED, size: skipped }].filter(({ size }) => size);
    const nothing = element("p", { class: "empty" }, "There is no class yet. Add them here, or name them as you label.");
    return [
      element("div", { class: "lead" }, nameForm("add", "Name of a new class", "Add", add)),
      classes.length || aside.length ? element("div", { id: "class-list" }, [...classes, ...aside].map(classButton)) : nothing,
      opened && details(this.photos()),
    ];
  },
};

function classButton({ name, size }) {
  const attributes = { "data-key": name, "aria-pressed": String(name === opened?.name), onclick: () => inTurn(() => open(name)) };
  return element("button", attributes, element("span", {}, name), element("b", {}, String(size)));
}

function details(photos) {
  const { name, typed } = opened;
  const verb = typed !== name && classNames().includes(typed) ? "Merge" : "Rename";
  const hint = "A new name, or that of a class to merge into";
  const rename = ({ value }) => inTurn(async () => open((await ask("rename", { old: name, new: value })).name));
  const oninput = ({ target }) => change({ typed: target.value.trim() });
  const heading = classNames().includes(name)
    ? [
        nameForm("rename", hint, verb, rename, { value: name, list: "names", oninput }),
        element("datalist", { id: "names" }, classNames().map((value) => element("option", { value }))),
        element("span", { class: "quiet" }, hint),
      ]
    : element("h2", {}, name);
  const more = element("button", { onclick: () => change({ shown: photos.length + AT_ONCE }) }, `Show more of the ${count(opened.photos.length, "photo")}`);
  return element(
    "section",
    { id: "details", class: "group list", "data-key": name, "aria-label": name },
    element("header", {}, heading),
    element("div", { class: "tiles" }, photos.map((photo) => tile(photo))),
    photos.length < opened.photos.length && more,
  );
}

function nameForm(id, hint, verb, act, attributes = {}) {
  function onsubmit(event) {
    event.preventDefault();
    act(event.target.querySelector("input"));
  }
  const input = element("input", { placeholder: hint, "aria-label": hint, maxlength: 200, autocomplete: "off", ...attributes });
  return element("form", { id, onsubmit }, input, element("button", {}, verb));
}

function change(fields) {
  Object.assign(opened, fields);
  redraw();
}

async function open(name) {
  const { photos } = await ask("members", { name });
  opened = { name, photos, shown: AT_ONCE, typed: name };
  if (view.screen === "classes") view.framed = null;
  redraw();
  document.querySelector("#class-list [aria-pressed=true]")?.focus();
}

function add(input) {
  const name = input.value;
  input.value = "";
  inTurn(() => ask("add_class", { name }));
}
