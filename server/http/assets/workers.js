// The list of workers, with its state filter, search and sorting.

import {
  renderAddressLink, renderAge, renderBadge, renderCard, renderEmptyState, renderNote, renderPager, renderTable,
  renderTabs,
} from "./components.js";
import {WORKER_PAGE_SIZE, formatRouteLink} from "./data.js";
import {createElement} from "./dom.js";
import {capitalizeText, formatDifficulty, formatHashrate, formatInteger, formatSentence} from "./format.js";

/** @typedef {import("./data.js").PageData} PageData */

/** @type {Record<WorkerState, Severity>} */
const STATE_SEVERITIES = {mining: "ok", starting: "idle", stalled: "warning", quiet: "warning", rejected: "error",
  refused: "error", offline: "idle"};

/** @type {(worker: PoolWorker, data: PageData) => Element} */
function renderWorkerCell(worker, {member, status}) {
  const {name, label, address, state, source, agent, refusal} = worker;
  const isFailing = STATE_SEVERITIES[state] === "error";

  return createElement("div.worker", {},
    createElement("b", {}, address || member ? label : name),
    createElement("p.note.origin", {}, address && !member && renderAddressLink(address),
      [source, agent, worker.protocol === "v2" && "Stratum V2", worker.auxiliary_addresses]
        .map(text => text && createElement("span", {}, text))),
    refusal && createElement(isFailing ? "p.refusal" : "p.note", {},
      formatSentence(refusal), " ", renderAge(worker.refusal_time, status)));
}

/** @param {PageData} data */
function renderStateFilter({route, status: {workers: {states, failing}}}) {
  const totalCount = Object.values(states).reduce((sum, count) => sum + count);
  const counts = Object.entries({"": totalCount, failing, ...states});

  return renderTabs("Worker state", counts.filter(([state, count]) => count || !state || state === route.state)
    .map(([state, count]) => [formatRouteLink({state, workers: "0"}, route), state === route.state,
      capitalizeText(state || "all"),
      createElement(`b.${state === "failing" ? "error" : ""}`, {}, formatInteger(count))]));
}

/** @param {PageData} data */
export function renderWorkerList(data) {
  const {workers, route, status} = data;
  const getSortOptions = (/** @type {string} */ sort) => {
    const isAscending = route.sort === sort ? route.order === "descending" : sort === "label";

    return {href: formatRouteLink({sort, order: isAscending ? "ascending" : "descending", workers: "0"}, route),
      sortOrder: route.sort === sort && route.order, classes: "number"};
  };
  const searchInput = createElement("input",
    {id: "search", type: "search", maxlength: 100, placeholder: "Find a worker", "aria-label": "Find a worker"});

  return workers && renderCard("workers", "Workers", [renderStateFilter(data), searchInput],
    workers.rows.length ? renderTable(workers.rows, worker => `${worker.name}\n${worker.auxiliary_addresses}`, [
      {title: "Worker", ...getSortOptions("label"), classes: "wide", renderCell: row => renderWorkerCell(row, data)},
      {title: "State", renderCell: ({state}) => renderBadge(STATE_SEVERITIES[state], state)},
      {title: "Hashrate", ...getSortOptions("hashrate"),
        renderCell: ({state, hashrate}) => (state === "starting" ? renderNote("measuring") : formatHashrate(hashrate))},
      {title: "Last share", ...getSortOptions("last_share"), renderCell: row => renderAge(row.last_share, status)},
      {title: "Best share", ...getSortOptions("best_difficulty"),
        renderCell: row => (row.accepted ? formatDifficulty(row.best_difficulty) : renderNote("—"))},
      {title: "Accepted", ...getSortOptions("accepted"), renderCell: row => formatInteger(row.accepted)},
      {title: "Rejected", ...getSortOptions("rejected"), renderCell: row => formatInteger(row.rejected)},
    ]) : renderEmptyState(route.search || route.state ? "No worker matches." : "No worker has connected yet."),
    renderPager(route, "workers", workers.totalCount, WORKER_PAGE_SIZE));
}
