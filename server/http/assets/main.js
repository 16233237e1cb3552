// The dashboard: polls the API, renders the whole page from the result, and patches the document with the differences.

import {renderChart} from "./chart.js";
import {renderBadge, renderStatusIcon} from "./components.js";
import {renderBackends, renderMinerSettings} from "./connections.js";
import {IS_MEMBER_SITE, fetchPageData, formatRouteLink, getCurrentRoute, isProxy} from "./data.js";
import {createElement, updateElement} from "./dom.js";
import {capitalizeText, formatClause, formatDate, formatDuration, formatHashrate, formatSentence} from "./format.js";
import {
  renderAdjustments, renderBlockList, renderChainList, renderOmittedMembers, renderPayoutWindow,
} from "./payouts.js";
import {renderHealthSummary, renderPayoutSummary, renderStatistics, renderSummaryCard} from "./summary.js";
import {renderWorkerList} from "./workers.js";

/** @typedef {import("./data.js").PageData} PageData */

const REFRESH_INTERVAL_MS = 2000;

/** @type {PageData | Address | null} */
let result = null;
/** @type {import("./data.js").ApiError | null} Why `result` is out of date. */
let fetchError = null;
/** @type {number | null} On the chart's time axis, from 0 to 1. */
let cursorPosition = null;
/** @type {number | string | null} Where to scroll once the route's data is shown: a position, or an element's id. */
let scrollTarget = history.state?.scrollY ?? null;
let latestRequestId = 0;
let refreshTimer = 0;

/** @param {Status | undefined} status */
const renderPageHeader = status => createElement("header.page-header", {id: "page-header"},
  createElement("a.brand", {href: "#"}, "Assay"),
  status && [
    createElement("span.note", {}, `${capitalizeText(status.coin.name)} · `,
      isProxy(status) ? "proxy"
        : status.payout.mode === "pplns" ? "PPLNS" : "solo"),
    !["", "main"].includes(status.coin.network) && renderBadge("warning", status.coin.network)],
  createElement("input", {id: "address", type: "search", maxlength: 127, spellcheck: "false", autocapitalize: "off",
    placeholder: "Look up an address", "aria-label": "Look up an address"}));

/** @param {Address} [member] */
const renderTitle = member => (member
  ? createElement("div.page-title", {id: "page-title"},
    !IS_MEMBER_SITE && createElement("a", {href: "#"}, "← The whole pool"),
    createElement("h1.code", {}, member.address))
  : createElement("h1.visually-hidden", {id: "page-title"}, "The pool"));

/** @type {(member: Address, hasPayments?: boolean) => import("./dom.js").Child} */
function renderAddressProblem({status, active, problem}, hasPayments) {
  const renderProblem = (/** @type {Severity} */ severity, /** @type {string} */ headline, detail = problem) =>
    renderSummaryCard("lookup", "This address", [severity, headline, formatSentence(detail)]);

  if (status === "invalid") return renderProblem("error", "Invalid address");
  if (status === "not_allowed") return renderProblem("warning", "Not allowed on this pool");
  return !active && !hasPayments &&
    renderProblem("idle", "Unknown address", "this pool has no worker, work or payment for it");
}

/** @param {PageData} data */
const renderSections = data => [
  renderTitle(data.member),
  data.member && renderAddressProblem(data.member, data.blocks?.totalCount !== 0),
  createElement("div.columns", {id: "summaries"}, renderHealthSummary(data), renderPayoutSummary(data)),
  renderStatistics(data),
  createElement("div.columns.wide-first", {id: "chart-row"},
    renderChart(data, cursorPosition), renderMinerSettings(data)),
  renderWorkerList(data), renderPayoutWindow(data), renderOmittedMembers(data), renderChainList(data),
  renderBlockList(data), renderAdjustments(data), !data.member && renderBackends(data)];

/** @param {Status} status */
const renderFooter = status => createElement("footer.note", {id: "footer"},
  `Assay ${status.version}, running for ${formatDuration(status.time - status.started)}`,
  !IS_MEMBER_SITE && [" · ", createElement("a", {href: "api/v1/status"}, "API"), " · ",
    createElement("a", {href: "metrics"}, "Metrics")]);

function renderPage() {
  const [data, invalidAddress] = result && "route" in result ? [result] : [undefined, result];
  const error = fetchError ?? data?.error;
  const health = data?.status.health;
  const title = error?.message ?? (health?.severity === "ok" ? formatHashrate(Number(data?.status.workers.hashrate))
    : health?.summary);

  document.title = title ? `${formatClause(title)} · Assay` : "Assay";
  updateElement(document.body.children[0], createElement("div", {id: "page"},
    renderPageHeader(data?.status),
    error && createElement("p.card.fetch-error", {id: "fetch-error", role: "alert"}, renderStatusIcon("error"),
      formatSentence(error.message), fetchError && data && ` What follows is from ${formatDate(data.status.time)}.`),
    createElement(fetchError ? "main.stale" : "main", {id: "main"},
      data ? renderSections(data)
        : invalidAddress ? [renderTitle(invalidAddress), renderAddressProblem(invalidAddress)]
          : IS_MEMBER_SITE && !getCurrentRoute().address && renderSummaryCard("lookup", "Your page",
            ["idle", "Enter your address", "Use the one that your miners log in with."])),
    data && renderFooter(data.status)));
  const searchInput = document.getElementById("search");

  if (searchInput instanceof HTMLInputElement && searchInput.value !== getCurrentRoute().search)
    searchInput.value = getCurrentRoute().search;
}

async function refreshPage() {
  const requestId = ++latestRequestId;
  const route = getCurrentRoute();

  clearTimeout(refreshTimer);
  if (IS_MEMBER_SITE && !route.address) return renderPage();
  if (document.hidden && result) return;
  const [data, error] = await fetchPageData(route).then(value => [value, null], reason => [result, reason]);

  if (requestId !== latestRequestId) return;
  [result, fetchError] = [data, error];
  // Repeating an outdated password would lock this client out.
  if (fetchError?.statusCode !== 401) refreshTimer = setTimeout(refreshPage, REFRESH_INTERVAL_MS);
  renderPage();
  if (typeof scrollTarget === "string") document.getElementById(scrollTarget)?.scrollIntoView();
  else if (scrollTarget !== null) scrollTo(0, scrollTarget);
  scrollTarget = null;
}

const saveScrollPosition = () => scrollTarget === null && history.replaceState({scrollY}, "");

/** @type {(link: string, elementId?: string) => void} */
function navigate(link, elementId) {
  const {address} = getCurrentRoute();

  saveScrollPosition();
  if (link !== (location.hash || "#")) history.pushState({scrollY}, "", new URL(link, location.href));
  scrollTarget = elementId ?? (getCurrentRoute().address === address ? null : 0);
  refreshPage();
}

/** @param {number | null} position */
function setCursorPosition(position) {
  if (position === cursorPosition) return;
  cursorPosition = position === null ? null : Math.min(Math.max(position, 0), 1);
  renderPage();
}

/** @type {(plot: Element, event: PointerEvent) => void} */
function moveCursorToPointer(plot, {clientX}) {
  const {left, width} = plot.getBoundingClientRect();

  setCursorPosition((clientX - left) / width);
}

/**
 * @template {keyof DocumentEventMap} Type
 * @param {Type} type
 * @param {string} selector
 * @param {(element: HTMLInputElement, event: DocumentEventMap[Type]) => void} handleEvent
 */
function addDelegatedListener(type, selector, handleEvent) {
  document.addEventListener(type, event => {
    const element = event.target instanceof Element && event.target.closest(selector);

    if (element) handleEvent(/** @type {HTMLInputElement} */ (element), event);
  });
}

addDelegatedListener("click", "a[href^='#']", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigate(link.getAttribute("href") ?? "#", link.dataset.scroll);
});
addDelegatedListener("input", "#search", input => {
  const link = formatRouteLink({search: input.value, workers: "0"}, getCurrentRoute());

  history.replaceState({scrollY}, "", new URL(link, location.href));
  refreshPage();
});
addDelegatedListener("keydown", "#address", (input, {key}) => {
  if (key !== "Enter") return;
  const address = input.value.trim().split(".")[0];

  input.value = "";
  if (IS_MEMBER_SITE) location.assign(`./${encodeURIComponent(address)}`);
  else navigate(formatRouteLink({address}));
});
addDelegatedListener("click", "[data-copy]", async button => {
  await navigator.clipboard.writeText(button.dataset.copy ?? "");
  button.textContent = "Copied";
});
addDelegatedListener("pointerdown", ".plot", moveCursorToPointer);
addDelegatedListener("pointermove", ".plot", moveCursorToPointer);
addDelegatedListener("keydown", ".plot", (plot, {key}) => {
  const step = Number(key === "ArrowRight") - Number(key === "ArrowLeft");

  if (step) setCursorPosition((cursorPosition ?? 1) + step / Number(plot.getAttribute("aria-valuemax")));
});
// A finger leaves as soon as it is lifted, so its reading stays until the chart loses the focus.
addDelegatedListener("pointerout", ".plot", (_, {pointerType}) => pointerType === "mouse" && setCursorPosition(null));
addDelegatedListener("focusout", ".plot", () => setCursorPosition(null));
addEventListener("popstate", ({state}) => {
  scrollTarget = state?.scrollY ?? 0;
  refreshPage();
});
addEventListener("scrollend", saveScrollPosition);
document.addEventListener("visibilitychange", refreshPage);
history.scrollRestoration = "manual"; // the browser would restore it before the data has arrived
refreshPage();
