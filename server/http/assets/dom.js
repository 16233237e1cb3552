// Creates and updates elements. Strings become only text nodes, so nothing that a miner sends is parsed as markup.

/** @typedef {Node | string | number | false | null | undefined} Child Only nodes and strings are rendered. */
/** @typedef {Record<string, string | number | boolean>} Attributes */

const SVG_TAGS = new Set(["svg", "path", "rect"]);

/**
 * @param {string} selector a tag and its classes, as in "td.number"
 * @param {Attributes} attributes an attribute whose value is false is omitted
 * @param {...(Child | Child[])} children
 */
export function createElement(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(`http://www.w3.org/${SVG_TAGS.has(tag) ? "2000/svg" : "1999/xhtml"}`, tag);

  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes))
    if (value !== false) element.setAttribute(name, String(value));
  for (const child of children.flat())
    if (child && typeof child !== "number") element.append(child);
  return element;
}

/** @param {Node} node */
const getKey = node => (node instanceof Element && (node.id || node.getAttribute("data-key"))) || "";

/**
 * Makes `current` equal to `updated`, changing only the nodes that differ, so that selections and open <details> are
 * preserved. An element with an id or a data-key is moved, and never reused for other data.
 * @param {Element} current
 * @param {Element} updated
 */
function patchElement(current, updated) {
  for (const {name} of [...current.attributes])
    if (!updated.hasAttribute(name) && name !== "open") current.removeAttribute(name);
  for (const {name, value} of updated.attributes)
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);

  const children = [...updated.childNodes];
  const keys = new Set(children.map(getKey));

  for (const child of [...current.childNodes])
    if (getKey(child) && !keys.has(getKey(child))) child.remove();
  children.forEach((child, index) => {
    const unused = [...current.childNodes].slice(index);
    const match = unused.find(node => getKey(node) === getKey(child) && node.nodeName === child.nodeName);

    if (!match || match !== unused[0]) current.insertBefore(match ?? child, unused[0] ?? null);
    if (match instanceof Element && child instanceof Element) patchElement(match, child);
    else if (match && match.nodeValue !== child.nodeValue) match.nodeValue = child.nodeValue;
  });
  while (current.childNodes.length > children.length) current.childNodes[children.length].remove();
}

/**
 * Moving an element takes the focus from it, so this gives it back.
 * @param {Element} current
 * @param {Element} updated
 */
export function updateElement(current, updated) {
  const focused = document.activeElement;

  patchElement(current, updated);
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({preventScroll: true});
}
