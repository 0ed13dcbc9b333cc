// What the server has said, and the little that is this tab's own. Everything on the screen is drawn from these two.

export const NO_CLASS = "(none of these)";
export const SKIPPED = "(skipped)";

export const store = { status: null, photos: new Map(), message: "", isFailure: false, turns: 0 };
export const view = { screen: "label", framed: null, selected: new Set(), saving: new Map(), undoing: 0, showsHeat: false };

const tab = (sessionStorage.tab ??= crypto.randomUUID()); // its undo steps outlast a reload
const listeners = [];
let lastTurn = Promise.resolve();

/** A failure that is fit to be shown as it is. */
export class Refusal extends Error {}

export const onChange = (listener) => listeners.push(listener);
export const redraw = () => listeners.forEach((listener) => listener());

/** As it is shown, which may be before it is saved. */
export const labelOf = (photo) => view.saving.get(photo)?.label ?? store.photos.get(photo).label;
export const classNames = () => store.status.classes.map(({ name }) => name);
export const inWords = (label) => (store.status.is_multi_label ? label.replaceAll(";", " + ") : label);

export async function ask(action, body = {}) {
  const shown = [...document.querySelectorAll("[data-photo]")].map((node) => Number(node.dataset.photo));
  const { status, ...answer } = await answerTo(action, { ...body, tab, shown });
  // A slow answer must not bring back labels that a later one has replaced.
  const isLatest = status.serial > (store.status?.serial ?? 0);
  for (const [id, photo] of Object.entries(status.photos)) {
    if (isLatest || !store.photos.has(Number(id))) store.photos.set(Number(id), photo);
  }
  if (isLatest) store.status = status;
  if (answer.said) say(answer.said);
  else redraw();
  return answer;
}

/** Send the user's actions in the order they were given, however fast they come, and show any failure. */
export function inTurn(action) {
  store.turns += 1;
  lastTurn = lastTurn.then(action).catch(showFailure).then(() => {
    store.turns -= 1;
    redraw();
  });
  redraw();
}

export function say(message, isFailure = false) {
  Object.assign(store, { message, isFailure });
  redraw();
}

export function showFailure(error) {
  say(error instanceof Refusal ? error.message : `The page failed: ${error.message}. Reload it.`, true);
}

async function answerTo(action, body) {
  const response = await fetch(`api/${action}`, { method: "POST", body: JSON.stringify(body) }).catch(() => null);
  if (!response || response.status === 403) {
    throw new Refusal("shotgap label has ended, so nothing more is saved. Start it again, and open its new address.");
  }
  if (response.status >= 500) throw new Refusal("That failed inside shotgap. The terminal says why.");
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer.error);
  return answer;
}
