// The first screen: the health summary, the payout summary and the statistics. The server decides every severity.

import {
  renderAddressLink, renderAmount, renderBalanceNote, renderCode, renderNote, renderStatusIcon,
} from "./components.js";
import {IS_MEMBER_SITE, formatRouteLink, isProxy} from "./data.js";
import {createElement} from "./dom.js";
import {
  formatAge, formatAmount, formatClause, formatCount, formatDifficulty, formatDuration, formatHashrate, formatInteger,
  formatPercent, formatProbability, formatSentence,
} from "./format.js";

/** @typedef {import("./data.js").PageData} PageData */
/** @typedef {import("./dom.js").Child} Child */
/** @typedef {[severity: Severity, headline: string, ...detail: Child[]]} Summary */

const MAX_OUTPUT_ROWS = 4;
const ROLE_LABELS = {finder: "The finder", window: "By work", fee: "Operator’s fee", required: "Required by the coin",
  commitment: "Commitment"};
const TOPIC_LABELS = {proof: "Proof", nodes: "Node", upstream: "Upstream", work: "Work", ledger: "Ledger",
  workers: "Workers", payouts: "Payouts", auxiliary: "Merged", devices: "Devices"};

/** @type {(id: string, title: string, summary: Summary, ...body: Child[]) => Element} */
export const renderSummaryCard = (id, title, [severity, headline, ...detail], ...body) =>
  createElement(`section.card.summary-card.${severity}`, {id, "aria-labelledby": `${id}-title`},
    createElement("h2", {id: `${id}-title`}, title),
    createElement("div.summary", {}, renderStatusIcon(severity), createElement("div", {},
      createElement("p.headline", {role: "status"}, headline), createElement("p", {}, detail))),
    body);

/** @param {Finding} finding */
function renderAdvice({topic, advice}) {
  const isForOperator = topic !== "workers" && topic !== "payouts";

  return advice && createElement("span.advice", {},
    IS_MEMBER_SITE && isForOperator ? "If this lasts, tell the pool’s operator." : formatSentence(advice));
}

/** @type {(data: PageData) => Summary} */
function summarizeHealth({status: {health, work, workers}, member}) {
  const {severity, summary, detail} = health;
  const jobText = work.source === "upstream" ? "The work comes from the upstream pool."
    : `Block ${formatInteger(work.height)}, with ${formatCount(work.transactions, "transaction")}.`;

  if (severity === "ok") return [severity, `Yes, mining at ${formatHashrate(workers.hashrate)}`, jobText];
  if (severity === "error")
    return [severity, "No, miners cannot earn here", formatSentence(detail || summary), renderAdvice(health)];
  if (severity === "idle" && !workers.states.starting && !member)
    return [severity, "Ready, and waiting for miners", jobText];
  return [severity, formatClause(summary), detail && formatSentence(detail), renderAdvice(health)];
}

/** @type {(finding: Finding, data: PageData) => Element} */
function renderCheck({topic, severity, summary, detail}, {route, status}) {
  const failingCount = topic === "workers" && status.workers.failing;
  const href = formatRouteLink({state: "failing", search: "", workers: "0"}, route);

  return createElement("li", {"data-key": topic}, renderStatusIcon(severity),
    createElement("b", {}, TOPIC_LABELS[topic]),
    createElement("span", {}, formatClause(summary), topic !== status.health.topic && detail && `: ${detail}`),
    failingCount &&
      createElement("a", {href, "data-scroll": "workers"}, `Show ${formatInteger(failingCount)} failing`));
}

/** @param {PageData} data */
export const renderHealthSummary = data => renderSummaryCard("working", "Is it working?", summarizeHealth(data),
  createElement("ul.checks", {}, data.status.health.checks
    .filter(({topic, severity}) => !data.member || topic !== "devices" || severity !== "ok")
    .map(finding => renderCheck(finding, data))));

/** @param {Output[]} outputs */
const sumAmounts = outputs => outputs.reduce((sum, output) => sum + output.amount, 0);

/** @type {(data: PageData) => Summary} */
function summarizePoolPayout({status: {coin}, outputs = [], coinbases = []}) {
  const windowOutputs = outputs.filter(output => output.role === "window");
  const finderOutputs = outputs.filter(output => output.role === "finder");
  const omittedCount = coinbases.find(coinbase => coinbase.default)?.omitted_addresses;

  if (!outputs.length) return ["idle", "There is no block to mine", "The outputs come with the next job."];
  if (!windowOutputs.length)
    return ["ok", `Yes, ${formatAmount(sumAmounts(finderOutputs), coin)} to the finder`,
      "A miner who gives no address gets this coinbase:"];
  return [omittedCount ? "warning" : "ok", `Yes, miners share ${formatAmount(sumAmounts(windowOutputs), coin)}`,
    `Split by work among ${formatCount(windowOutputs.length, "address", "addresses")}, straight from the coinbase.`,
    omittedCount && ` It omits ${formatInteger(omittedCount)} more, listed below.`];
}

/** @type {(data: PageData) => Summary} */
function summarizeMemberPayout({status: {coin}, member, chains}) {
  const outlook = chains?.[0].member;

  if (!outlook || outlook.next_payment === null) return ["idle", "Unknown", "No node has checked this address yet."];
  if (outlook.omission) return ["warning", "Not this block, but it counts", formatSentence(outlook.reason)];
  if (outlook.pays_finder && member?.problem) return ["warning", "No", formatSentence(member.problem)];
  if (!outlook.next_payment) return ["idle", "Not yet", "This address has no work in the payout window."];
  return ["ok", `Yes, ${formatAmount(outlook.next_payment, coin)}`, outlook.pays_finder ? "If its own worker finds it."
    : "Whoever finds the block, unless their firmware needs a smaller coinbase."];
}

/** @param {Status} status */
export function describeUpstreamAccount({upstreams = []}) {
  const upstream = upstreams.find(({selected}) => selected) ?? upstreams[0];

  return upstream ? `the account “${upstream.user}” at ${upstream.url}` : "the operator’s account at another pool";
}

/** @type {(data: PageData) => Summary} */
function summarizePayout(data) {
  const {proof, work, health} = data.status;

  if (work.source === "upstream" || isProxy(data.status))
    return [health.severity === "error" ? "error" : "idle", "The upstream pool decides",
      `This work is credited to ${describeUpstreamAccount(data.status)}, whatever a miner’s name or address.`];
  if (proof.state === "failed")
    return ["error", "No, the block would be invalid", proof.reason && formatSentence(proof.reason)];
  if (work.source === "none") return ["idle", "There is no block to mine", "The outputs come with the next job."];
  if (health.severity === "error") return ["error", "Not until this is fixed", formatSentence(health.summary)];
  if (proof.state === "pending") return ["idle", "Asking the node", "It is checking the job as a block."];
  if (proof.state === "unproven")
    return ["warning", "It should, but that is unproven", proof.reason && formatSentence(proof.reason)];
  return data.member ? summarizeMemberPayout(data) : summarizePoolPayout(data);
}

/** @type {(outputs: Output[], coin: Unit) => Element} */
function renderOutputList(outputs, coin) {
  const renderRow = (/** @type {Output} */ output) => createElement("li", {"data-key": output.role + output.script},
    output.address ? renderAddressLink(output.address) : renderCode(output.script),
    renderNote(ROLE_LABELS[output.role]), renderAmount(output.amount, coin));
  const visibleOutputs = outputs.filter(output => output.role !== "commitment");
  const collapsedOutputs = visibleOutputs.length > MAX_OUTPUT_ROWS ? visibleOutputs.splice(MAX_OUTPUT_ROWS - 1) : [];

  return createElement("div", {},
    createElement("ul.outputs", {"aria-label": "Coinbase outputs"}, visibleOutputs.map(renderRow)),
    collapsedOutputs.length && createElement("details", {},
      createElement("summary", {}, createElement("span", {}, `${formatInteger(collapsedOutputs.length)} more outputs`),
        renderAmount(sumAmounts(collapsedOutputs), coin)),
      createElement("ul.outputs", {}, collapsedOutputs.map(renderRow))));
}

/** @param {Chain} chain */
const renderMemberTotals = chain => createElement("div", {}, createElement("ul.outputs", {},
  Object.entries({"Balance": chain.member?.balance ?? 0, "Paid, maturing": chain.immature,
    "Paid, mature": chain.mature}).map(([name, amount]) =>
    createElement("li", {}, createElement("span", {}, name), renderAmount(amount, chain)))),
  chain.member?.balance && renderBalanceNote());

/** @param {PageData} data */
export const renderPayoutSummary = data => renderSummaryCard("paying", "Will a block pay me?", summarizePayout(data),
  data.chains?.[0].member && renderMemberTotals(data.chains[0]),
  data.outputs && data.status.work.source === "node" && renderOutputList(data.outputs, data.status.coin));

/** @type {(name: string, value: string | false | 0 | null | undefined, detail: string) => Element} */
const renderStatistic = (name, value, detail) => createElement("div", {},
  createElement("dt", {}, name), createElement("dd.value", {}, value || "—"), createElement("dd", {}, detail));

/** @param {PageData} data */
export function renderStatistics({status, member, chains}) {
  const {work, workers} = status;
  const chain = chains?.[0];
  const {accepted, rejected, best_difficulty: bestDifficulty} = member ? workers : status.shares ?? workers;
  const isSolo = status.payout.mode === "solo";
  // Under PPLNS every block pays every address, so the expected time depends on the pool's hashrate.
  const hashrateFraction = member && isSolo ? workers.hashrate / status.hashrate : 1;
  const secondsToBlock = work.seconds_to_block && hashrateFraction ? work.seconds_to_block / hashrateFraction : 0;
  const formatOdds = (/** @type {number} */ days) => formatProbability(-Math.expm1(-days * 86400 / secondsToBlock));

  return createElement("dl.card.statistics", {id: "statistics"},
    renderStatistic("Hashrate", formatHashrate(workers.hashrate),
      workers.states.starting && !workers.hashrate ? "unknown until the first share" : "over about five minutes"),
    renderStatistic(member ? "Its rejected shares" : "Rejected shares",
      accepted + rejected && formatPercent(rejected / (accepted + rejected)),
      `${formatInteger(rejected)} of ${formatInteger(accepted + rejected)}, ever`),
    renderStatistic(member ? "Its best share" : "Best share", bestDifficulty && formatDifficulty(bestDifficulty),
      work.difficulty ? `a block takes ${formatDifficulty(work.difficulty)}` : "by difficulty"),
    work.source !== "upstream" && [
      member && !isSolo
        ? renderStatistic("Share of the window", chain?.member && formatPercent(chain.member.window_share),
          "of the work that a block pays")
        : renderStatistic(member ? "The pool’s effort" : "This round’s effort",
          chain?.effort && formatPercent(chain.effort),
          chain?.round_start ? `last block ${formatAge(status.time - chain.round_start)}` : "of an average block"),
      renderStatistic("Expected time to a block", secondsToBlock && formatDuration(secondsToBlock),
        secondsToBlock ? `${formatOdds(1)} in a day, ${formatOdds(365.25)} in a year` : "on average")]);
}
