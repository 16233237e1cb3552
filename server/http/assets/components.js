// The components that the sections share.

import {formatRouteLink} from "./data.js";
import {createElement} from "./dom.js";
import {formatAge, formatCoins, formatDate, formatInteger} from "./format.js";

/** @typedef {import("./data.js").Route} Route */
/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"workers" | "window" | "omitted" | "blocks"} ListName */

const ICON_PATHS = {ok: "M6.5 12.5l3.7 3.7 7.3-8", warning: "M12 6.5V13M12 17.3v.2", error: "M8 8l8 8M16 8l-8 8",
  idle: "M7 12h.1M12 12h.1M17 12h.1"};
const ICON_LABELS = {ok: "OK", warning: "warning", error: "error", idle: "idle"};

/**
 * Each severity has its own shape, so that colour is not the only cue.
 * @param {Severity} severity
 */
export const renderStatusIcon = severity =>
  createElement(`svg.status-icon.${severity}`, {viewBox: "0 0 24 24", role: "img", "aria-label": ICON_LABELS[severity]},
    createElement("path", {d: ICON_PATHS[severity]}));

/** @type {(severity: Severity, text: string) => Element} */
export const renderBadge = (severity, text) => createElement(`span.badge.${severity}`, {}, text);

/** @type {(...children: Child[]) => Element} */
export const renderNote = (...children) => createElement("span.note", {}, children);

/** @param {string} text */
export const renderEmptyState = text => createElement("p.empty-state", {}, text);

/** @type {(id: string, title: string, controls: Child | Child[], ...body: (Child | Child[])[]) => Element} */
export const renderCard = (id, title, controls, ...body) =>
  createElement("section.card", {id, "aria-labelledby": `${id}-title`},
    createElement("header", {}, createElement("h2", {id: `${id}-title`}, title), controls), ...body);

/**
 * The middle of a long address or hash has no width, so that copying and searching still get all of it.
 * @param {string} text
 */
export const renderCode = text => createElement("span.code", {title: text}, text.length <= 24 ? text
  : [text.slice(0, 10), createElement("span.elided", {}, text.slice(10, -8)), text.slice(-8)]);

/** @param {string} address */
export const renderAddressLink = address => createElement("a", {href: formatRouteLink({address})}, renderCode(address));

/** @type {(time: number | null, status: Status) => Element} */
export const renderAge = (time, status) =>
  (time ? createElement("time", {title: formatDate(time)}, formatAge(status.time - time)) : renderNote("never"));

/** @type {(amount: number, unit: Unit) => Element} */
export const renderAmount = (amount, unit) =>
  createElement("span.amount", {}, formatCoins(amount, unit), renderNote(` ${unit.ticker}`));

export const renderBalanceNote = () => createElement("p.note.footnote", {},
  "A balance is earned but unpaid, and a later block pays it. A negative balance was paid in advance, from the ",
  "earnings of members that a coinbase had to omit, and is deducted from later payments.");

/** @param {number} fraction from 0 to 1 */
export const renderBar = fraction => createElement("svg.bar", {"aria-hidden": true},
  createElement("rect", {width: `${100 * fraction}%`, height: "100%"}));

/** @type {(label: string, tabs: [href: string, isCurrent: boolean, ...content: Child[]][]) => Element} */
export const renderTabs = (label, tabs) => createElement("nav.tabs", {"aria-label": label},
  tabs.map(([href, isCurrent, ...content]) =>
    createElement("a", {href, "aria-current": isCurrent, "data-key": `${content[0]}`}, content)));

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child | Child[]} renderCell
 * @property {string} [classes] separated by dots: "number" is right-aligned; "wide" has its own line on a phone
 * @property {string} [href] a link that sorts by this column
 * @property {string | false} [sortOrder] "ascending" or "descending"
 */

/** @type {<Row>(rows: Row[], getKey: (row: Row) => string, columns: (Column<Row> | false)[]) => Element} */
export function renderTable(rows, getKey, optionalColumns) {
  const columns = optionalColumns.filter(column => column !== false);

  return createElement("table", {},
    createElement("thead", {}, createElement("tr", {}, columns.map(({title, classes = "", href, sortOrder = false}) =>
      createElement(`th.${classes}`, {scope: "col", "aria-sort": sortOrder},
        href ? createElement("a", {href}, title) : title)))),
    createElement("tbody", {}, rows.map(row => createElement("tr", {"data-key": getKey(row)},
      columns.map(({title, renderCell, classes = ""}) =>
        createElement(`td.${classes}`, {"data-title": title}, renderCell(row)))))));
}

/** @type {(route: Route, listName: ListName, rowCount: number, pageSize: number) => Child} */
export function renderPager(route, listName, rowCount, pageSize) {
  const offset = Number(route[listName]);
  const lastOffset = Math.max(Math.ceil(rowCount / pageSize) - 1, 0) * pageSize;
  const targets = {First: 0, Previous: offset - pageSize, Next: offset + pageSize, Last: lastOffset};
  const range = `${formatInteger(offset + 1)}–${formatInteger(Math.min(offset + pageSize, rowCount))}`;

  return (rowCount > pageSize || offset > 0) && createElement("nav.pager", {"aria-label": `Pages of ${listName}`},
    renderNote(`${offset < rowCount ? range : "None"} of ${formatInteger(rowCount)}`),
    Object.entries(targets).map(([text, target]) => {
      const targetOffset = Math.min(Math.max(target, 0), lastOffset);
      const href = formatRouteLink({[listName]: `${targetOffset}`}, route);

      return createElement("a.button", {href, "aria-disabled": targetOffset === offset}, text);
    }));
}
