// Describing elements, and making the document match. Text only ever goes in as text, so a name can never become markup.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

/** `element("button", { class: "main", onclick }, "Save")`. False and null are left out, as attributes or children. */
export const element = (tag, attributes = {}, ...children) => ({ tag, attributes, children });

/**
 * Give a node those children. One that stays keeps its focus, its typed text and a click that has begun on it.
 * It stays only under the same tag, id and `data-key`, so a click can never end on another photo than it began on.
 */
export function patch(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, (node) => node.identity);
  const nodes = children.flat(Infinity).filter(isThere).map((child) => {
    const identity = JSON.stringify([child.tag, child.attributes?.id, child.attributes?.["data-key"]]);
    const node = spare.get(identity)?.shift() ?? Object.assign(created(child.tag, parent), { identity });
    if (child.tag) update(node, child);
    else if (node.data !== child) node.data = child;
    return node;
  });
  [...spare.values()].flat().forEach((node) => node.remove());
  nodes.forEach((node, place) => parent.childNodes[place] === node || parent.insertBefore(node, parent.childNodes[place] ?? null));
}

export const key = (name) => element("kbd", { "aria-hidden": "true" }, name);
export const percent = (rate) => Math.round(100 * rate);

export function count(number, noun) {
  const plural = noun + (noun.endsWith("s") ? "es" : "s");
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

function created(tag, parent) {
  if (!tag) return new Text();
  return document.createElementNS(tag === "svg" ? SVG : parent.namespaceURI, tag);
}

function update(node, { attributes, children }) {
  const before = node.described ?? {};
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (name.startsWith("on")) node[name] = value;
    else if (!isThere(value)) node.removeAttribute(name);
    else if (value !== before[name]) node.setAttribute(name, value === true ? "" : value);
  }
  node.described = attributes;
  patch(node, children);
}

function isThere(value) {
  return value !== false && value !== null && value !== undefined;
}
