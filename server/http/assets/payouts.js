// The sections about money: the payout window, omitted members, each chain's earnings, blocks and adjustments.

import {
  renderAddressLink, renderAge, renderAmount, renderBadge, renderBalanceNote, renderBar, renderCard, renderCode,
  renderEmptyState, renderNote, renderPager, renderTable, renderTabs,
} from "./components.js";
import {LIST_PAGE_SIZE, formatApiLink, formatRouteLink, isProxy} from "./data.js";
import {createElement} from "./dom.js";
import {
  capitalizeText, formatAmount, formatCount, formatDate, formatInteger, formatPercent, formatSentence,
} from "./format.js";

/** @typedef {import("./data.js").PageData} PageData */
/** @typedef {import("./dom.js").Child} Child */

/** @type {Record<BlockStatus, Severity>} */
const BLOCK_SEVERITIES = {pending: "warning", accepted: "ok", mature: "ok", orphaned: "error", rejected: "error"};

/** @type {(amount: number, unit: Unit) => Element} */
const renderBalance = (amount, unit) => (amount ? renderAmount(amount, unit) : renderNote("—"));

/** @type {(text: string, address: string, block?: string) => Element} */
const renderAuditLink = (text, address, block = "") =>
  createElement("a.audit", {href: formatApiLink("audit", {address, block}), download: "audit.jsonl"}, text);

/**
 * A chain that has been removed from the settings has no ticker, so its amounts are in its smallest unit.
 * @type {(name: string, data: PageData) => Unit & {maturity?: number}}
 */
const findChain = (name, {chains, status}) =>
  [status.coin, ...chains ?? []].find(chain => chain.name === name) ?? {ticker: "units", decimals: 0};

/** @type {(name: string, status: Status) => Child} */
const renderChainName = (name, status) => name !== status.coin.name && renderNote(` ${name}`);

/** @param {PageData} data */
export function renderPayoutWindow({payoutWindow, status, route}) {
  if (!payoutWindow)
    return payoutWindow === null && status.payout.mode === "pplns" && status.work.source === "node" &&
      renderCard("window", "Payout window", null,
        renderEmptyState("It was empty when this job was made, so a block pays its finder."));
  const {work: totalWork, size, payments, addresses: addressCount} = payoutWindow;
  const summary = `${formatPercent(totalWork / size)} full, of ${status.payout.window}× the network difficulty`;

  return renderCard("window", "Payout window", [renderNote(summary), renderAuditLink("Audit file", "")],
    renderTable(payments, payment => payment.address, [
      {title: "Address", classes: "wide", renderCell: ({address}) => renderAddressLink(address)},
      {title: "Work", classes: "number",
        renderCell: ({work}) => [renderBar(work / totalWork), formatPercent(work / totalWork)]},
      {title: "Next block pays", classes: "number",
        renderCell: ({amount}) => (amount ? renderAmount(amount, status.coin) : renderNote("carried forward"))},
      {title: "Balance", classes: "number", renderCell: ({owed}) => renderBalance(owed, status.coin)},
      {title: "Balance after it", classes: "number",
        renderCell: ({owed, carried}) => renderBalance(owed + carried, status.coin)},
    ]),
    renderPager(route, "window", addressCount, LIST_PAGE_SIZE),
    payments.some(({owed, carried}) => owed || carried) && renderBalanceNote());
}

/**
 * Each miner gets the largest coinbase that its firmware accepts, so the omitted members depend on who finds the block.
 * @param {PageData} data
 */
export function renderOmittedMembers({coinbases = [], route, status}) {
  const omitting = coinbases.filter(coinbase => coinbase.omitted_addresses);
  const selected = coinbases.find(coinbase => `${coinbase.size_limit}` === route.coinbase) ??
    omitting.find(coinbase => coinbase.default) ?? omitting[0];

  if (!omitting.length) return null;
  const tabs = renderTabs("Coinbase size", coinbases.map(coinbase => [
    formatRouteLink({coinbase: `${coinbase.size_limit}`, omitted: "0"}, route), coinbase === selected,
    `${formatInteger(coinbase.size_limit)} bytes`]));

  return renderCard("omitted", "Omitted from the coinbase", coinbases.length > 1 && tabs,
    createElement("p.note", {}, `A block from firmware that accepts ${formatInteger(selected.size_limit)} bytes`,
      selected.default && ", or from an unknown miner,",
      ` pays ${formatCount(selected.paid_addresses, "address", "addresses")} and omits `,
      `${formatInteger(selected.omitted_addresses)}. What they earn is added to their balances.`),
    selected.payments.length && renderTable(selected.payments, payment => payment.address, [
      {title: "Address and reason", classes: "wide", renderCell: ({address, reason}) =>
        [renderAddressLink(address), createElement("p.note", {}, formatSentence(reason))]},
      {title: "Balance", classes: "number", renderCell: ({owed}) => renderBalance(owed, status.coin)},
      {title: "Balance after it", classes: "number",
        renderCell: ({owed, carried}) => renderBalance(owed + carried, status.coin)},
    ]),
    renderPager(route, "omitted", selected.omitted_addresses, LIST_PAGE_SIZE));
}

/** @param {Chain} chain */
function renderNextPayment(chain) {
  const {next_payment: amount, pays_finder: paysFinder, reason} = chain.member ?? {};

  return [renderBalance(amount ?? 0, chain),
    (reason || (amount && paysFinder)) && createElement("p.note", {}, reason || "if its worker finds it")];
}

/** @param {PageData} data */
export function renderChainList({chains = [], status}) {
  const isMember = Boolean(chains[0]?.member);

  return chains.length > 1 && renderCard("chains", "Earnings on each chain", null,
    renderTable(chains, chain => chain.name, [
      {title: "Chain", classes: "wide", renderCell: ({name, member: outlook}) => [
        createElement("b", {}, capitalizeText(name)),
        name !== status.coin.name && outlook?.address && createElement("p.note.code", {}, outlook.address),
        outlook?.pending_address && createElement("p.note", {}, `Not yet confirmed: ${outlook.pending_address}`)]},
      isMember ? {title: "Next block pays", classes: "number", renderCell: renderNextPayment}
        : {title: "This round’s effort", classes: "number", renderCell: ({effort}) => formatEffort(effort)},
      isMember && {title: "Balance", classes: "number",
        renderCell: chain => renderBalance(chain.member?.balance ?? 0, chain)},
      {title: "Paid, maturing", classes: "number", renderCell: chain => renderBalance(chain.immature, chain)},
      {title: "Paid, mature", classes: "number", renderCell: chain => renderBalance(chain.mature, chain)},
    ]),
    chains.some(chain => chain.member?.balance) && renderBalanceNote());
}

/** @param {number | null} effort */
const formatEffort = effort => (effort === null ? "—" : formatPercent(effort));

/** @type {(block: Block, data: PageData) => Child[]} */
function renderBlockStatus({chain, status, confirmations, reason}, data) {
  const {maturity} = findChain(chain, data);
  const detail = status === "accepted" && maturity ? `${confirmations} of ${maturity + 1}` : reason;

  return [renderBadge(BLOCK_SEVERITIES[status], status), detail && renderNote(detail)];
}

/** @type {(block: Block, data: PageData) => Element} */
function renderBlockAmount({chain, status, reward, amount = reward}, data) {
  const isInChain = BLOCK_SEVERITIES[status] === "ok";

  return isInChain ? renderAmount(amount, findChain(chain, data))
    : renderNote(status === "pending" ? "not paid yet" : "not paid");
}

/** @param {PageData} data */
export function renderBlockList(data) {
  const {blocks, chains, status, route, member} = data;

  if (!blocks || isProxy(status)) return null;
  const total = chains?.map(chain => formatAmount(chain.mature + chain.immature, chain)).join(" and ");

  return renderCard("blocks", member ? "Payments" : "Blocks",
    [blocks.totalCount && renderNote(formatCount(blocks.totalCount, "block"), total && `, which paid ${total}`),
      member && status.payout.mode === "pplns" && renderAuditLink("Audit file of the window", member.address)],
    blocks.rows.length ? renderTable(blocks.rows, block => block.hash, [
      {title: "Height", renderCell: ({height, chain}) =>
        [createElement("b", {}, formatInteger(height)), renderChainName(chain, status)]},
      {title: "Status", renderCell: block => renderBlockStatus(block, data)},
      {title: "Hash", classes: "wide.hash", renderCell: ({hash, chain}) => [renderCode(hash),
        status.payout.mode === "pplns" && chain === status.coin.name && renderAuditLink("audit", route.address, hash)]},
      !member && {title: "Finder", classes: "wide", renderCell: ({worker = ""}) =>
        worker.split(/(?<=^[\w:]{25,})(?=\.|$)/).map((part, index) => (index ? part : renderCode(part)))},
      {title: "Found", classes: "number",
        renderCell: ({time}) => (member ? formatDate(time) : renderAge(time, status))},
      {title: "Effort", classes: "number", renderCell: ({effort}) => formatEffort(effort)},
      {title: member ? "Paid" : "Reward", classes: "number", renderCell: block => renderBlockAmount(block, data)},
    ]) : renderEmptyState(member ? "No block has paid this address." : "No block has been found yet."),
    renderPager(route, "blocks", blocks.totalCount, LIST_PAGE_SIZE));
}

/** @type {(adjustment: Adjustment, data: PageData) => Child[]} */
function describeAdjustment({kind, from, to, outgoing, note}, {member}) {
  const action = kind === "settle" ? "Balance paid by the operator"
    : `Balance and work moved${member ? ` ${outgoing ? "to" : "from"} another address` : ""}`;

  return [action, createElement("p.note", {}, from && renderAddressLink(from),
    to && createElement("span", {}, " → ", renderAddressLink(to)), note && ` ${note}`)];
}

/** @param {PageData} data */
export const renderAdjustments = data => data.adjustments?.length && renderCard("adjustments", "Adjustments", null,
  renderTable(data.adjustments, () => "", [
    {title: "Change", classes: "wide", renderCell: adjustment => describeAdjustment(adjustment, data)},
    {title: "Time", classes: "number", renderCell: ({time}) => formatDate(time)},
    {title: "Amount", classes: "number", renderCell: ({amount, chain}) => renderAmount(amount, findChain(chain, data))},
  ]));
