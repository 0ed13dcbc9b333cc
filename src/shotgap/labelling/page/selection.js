// Which photos an answer is for: the zoomed one, or else the selected ones, or else the framed one if it is in sight.

import { byId } from "./dom.js";
import { labelOf, redraw, say, view } from "./store.js";

const GLANCE = 300; // milliseconds. An answer that comes sooner was meant for the photos that were there before.

let listed = "";
let isFresh = false;
let glance;

export const tiles = (within = byId("screen")) => [...within.querySelectorAll(".tile")];
export const photoOf = (tile) => Number(tile.dataset.photo);
export const tileOf = (photo) => tiles().find((tile) => photoOf(tile) === photo);
export const groupOf = (photo) => tileOf(photo)?.closest("section");
export const isUnseen = () => isFresh;

/** Called before each drawing, with the photos that it will hold. It says whether they are other ones. */
export function noteListed(photos, edition) {
  const now = JSON.stringify([view.screen, edition, photos]);
  if (now === listed) return false;
  [listed, isFresh] = [now, photos.length > 0];
  view.selected = new Set(photos.filter((photo) => view.selected.has(photo)));
  if (!photos.includes(view.framed)) view.framed = null;
  clearTimeout(glance);
  glance = setTimeout(() => {
    isFresh = false;
    redraw();
  }, GLANCE);
  return true;
}

/** Empty, with a message, where the user cannot have meant any photo. */
export function targets() {
  if (view.selected.size && !byId("zoomed").open) return [...view.selected];
  return framedInSight();
}

export function framedInSight() {
  if (view.framed === null) return refused("No photo is chosen. Click one, or frame it with the arrow keys.");
  if (byId("zoomed").open || isInSight(tileOf(view.framed))) return [view.framed];
  frame(view.framed);
  return refused("The framed photo was out of sight, so nothing was done. It is shown now.");
}

export function frame(photo) {
  view.framed = photo;
  redraw();
  tileOf(photo)?.scrollIntoView({ block: "nearest" });
  tileOf(photo)?.firstChild.focus({ preventScroll: true });
}

/** The next photo without an answer, or else the framed one still. */
export function frameNextOpen(within) {
  const photos = tiles(within).map(photoOf);
  const place = Math.max(0, photos.indexOf(view.framed));
  frame([...photos.slice(place), ...photos.slice(0, place)].find((photo) => !labelOf(photo)) ?? view.framed);
}

export function move(direction, isSelecting) {
  const from = tileOf(view.framed);
  if (!from) return tiles().length && frame(photoOf(tiles().find(isInSight) ?? tiles()[0]));
  const step = { ArrowLeft: -1, ArrowRight: 1 }[direction];
  const to = (step ? tiles()[tiles().indexOf(from) + step] : nearestInRow(from, direction === "ArrowDown" ? 1 : -1)) ?? from;
  if (isSelecting) view.selected.add(photoOf(from)).add(photoOf(to));
  frame(photoOf(to));
}

export function toggle(photo) {
  if (photo !== null && !view.selected.delete(photo)) view.selected.add(photo);
  frame(photo);
}

/** A run never leaves the list that it starts in. */
export function selectUpTo(photo) {
  const photos = tiles(tileOf(photo).closest(".list")).map(photoOf);
  const [first, last] = [view.framed, photo].map((one) => photos.indexOf(one)).sort((a, b) => a - b);
  (first < 0 ? [photo] : photos.slice(first, last + 1)).forEach((one) => view.selected.add(one));
  frame(photo);
}

export function selectGroup() {
  for (const photo of framedInSight()) tiles(groupOf(photo)).forEach((tile) => view.selected.add(photoOf(tile)));
  redraw();
}

export function unselect() {
  view.selected.clear();
  redraw();
}

function refused(message) {
  say(message, true);
  return [];
}

function isInSight(tile) {
  const [own, window] = [tile.firstChild, byId("columns")].map((node) => node.getBoundingClientRect());
  return Math.min(own.bottom, window.bottom) - Math.max(own.top, window.top) > own.height / 3;
}

function nearestInRow(from, sign) {
  const { left, top } = from.getBoundingClientRect();
  const ahead = tiles()
    .map((node) => ({ node, box: node.getBoundingClientRect() }))
    .map(({ node, box }) => ({ node, down: Math.round((sign * (box.top - top)) / 50), across: Math.abs(box.left - left) }))
    .filter(({ down }) => down > 0);
  return ahead.sort((a, b) => a.down - b.down || a.across - b.across)[0]?.node;
}
