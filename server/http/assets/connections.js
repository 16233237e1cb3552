// What the pool connects: a miner's settings, and its nodes, devices, auxiliary chains and upstreams.

import {renderCard, renderNote, renderStatusIcon} from "./components.js";
import {isProxy} from "./data.js";
import {createElement} from "./dom.js";
import {
  capitalizeText, formatCount, formatDifficulty, formatDuration, formatHashrate, formatInteger, formatSentence,
} from "./format.js";
import {describeUpstreamAccount} from "./summary.js";

/** @typedef {import("./data.js").PageData} PageData */
/** @typedef {import("./dom.js").Child} Child */

/** @type {(name: string, value: string, detail?: Child) => Element} */
const renderSetting = (name, value, detail) => createElement("div", {},
  createElement("dt", {}, name),
  createElement("dd", {}, createElement("code", {}, value), navigator.clipboard && !detail &&
    createElement("button", {"data-copy": value, "aria-label": `Copy ${name}`}, "Copy")),
  detail && createElement("dd.note", {}, detail));

/** @type {(listener: Listener, status: Status) => string} */
function formatListenerUrl({address = "0.0.0.0", port, tls, protocol}, {stratum, authority_key: authorityKey}) {
  const isLoopback = /^(localhost|127\.|\[::1\])/.test(location.hostname);
  const pageHost = isLoopback && stratum.host || location.hostname;
  const host = address.replace(/:\d+$/, "").replace(/^(0\.0\.0\.0|\[::\])$/, pageHost);

  return protocol === "v2" ? `stratum2+tcp://${host}:${port}/${authorityKey}`
    : `stratum+${tls ? "ssl" : "tcp"}://${host}:${port}`;
}

/** @param {PageData} data */
function renderUserSetting({status, member}) {
  if (isProxy(status))
    return renderSetting("User", "rig1", `Any name. All work is credited to ${describeUpstreamAccount(status)}.`);
  if (member) return renderSetting("User", `${member.address}.rig1`, member.problem && formatSentence(member.problem));
  return renderSetting("User", "ADDRESS.rig1", `A plain name mines for the pool’s own address.${
    status.upstream ? ` While no node gives work, all work goes to ${describeUpstreamAccount(status)}.` : ""}`);
}

/** @param {PageData} data */
export function renderMinerSettings(data) {
  const {stratum, coin, authority_key: authorityKey} = data.status;
  const hasV2 = stratum.listeners.some(({protocol}) => protocol === "v2");

  return renderCard("connecting", "Connect a miner", renderNote(coin.algorithm), createElement("dl.settings", {},
    stratum.listeners.map(listener => renderSetting("URL", formatListenerUrl(listener, data.status))),
    hasV2 && renderSetting("Authority key", authorityKey),
    renderUserSetting(data),
    stratum.needs_password ? renderSetting("Password", "••••••••",
      `Ask the operator.${hasV2 ? " For Stratum V2, append a comma and the password to the user." : ""}`)
      : renderSetting("Password", "x")));
}

/** @type {(severity: Severity, title: string, stateText: Child, ...lines: (Child | Child[])[]) => Element} */
const renderItem = (severity, title, stateText, ...lines) => createElement("li", {},
  renderStatusIcon(severity), createElement("b", {}, title), createElement("span", {}, stateText),
  lines.map(line => line && createElement("p.note", {}, line)));

/** @type {(id: string, title: string, items?: Element[], footnote?: string) => Child} */
const renderItemCard = (id, title, items = [], footnote = "") => items.length &&
  renderCard(id, title, null, createElement("ul.items", {}, items), footnote && createElement("p.note", {}, footnote));

/** @param {PoolNode} node */
const isWorking = node => node.healthy && node.responds;

/** @type {(node: PoolNode, status: Status) => string} */
const formatNodeState = (node, status) => (isWorking(node)
  ? `Offers block ${formatInteger(node.height)}. Healthy for ${formatDuration(status.time - Number(node.since))}.`
  : formatSentence(node.problem || "it does not respond"));

/** @type {(node: PoolNode, status: Status) => Element} */
const renderNodeItem = (node, status) => renderItem(isWorking(node) ? "ok" : "error", node.url,
  isWorking(node) && (node.in_use ? "in use" : "standing by"), formatNodeState(node, status));

/** @param {Device} device */
function renderDeviceItem(device) {
  const {id, name, state, validates, mines, hashrate, hardware_errors: errorCount, problem} = device;
  const roles = [validates && "validates", mines && "mines"].filter(Boolean).join(" and ");
  const counts = [formatCount(device.batches, "batch", "batches"), formatCount(device.validated, "share"),
    formatCount(errorCount, "hardware error")];

  return renderItem(state === "retired" ? "error" : state === "starting" ? "idle" : errorCount ? "warning" : "ok", name,
    state !== "ready" ? state : mines && formatHashrate(hashrate),
    [id, roles, counts.join(", ")].filter(Boolean).join(" · "), problem && formatSentence(problem));
}

/** @type {(chain: AuxiliaryChain, status: Status) => Element} */
const renderChainItem = ({name, address, node, seconds_to_block: secondsToBlock}, status) =>
  renderItem(isWorking(node) ? "ok" : "error", capitalizeText(name),
    secondsToBlock && `a block in ${formatDuration(secondsToBlock)}`, formatNodeState(node, status),
    ["The operator’s address is ", createElement("span.code", {}, address)]);

/** @type {(upstream: Upstream, status: Status) => Element} */
function renderUpstreamItem(upstream, status) {
  const {url, user, connected, selected, problem, warning, sent, accepted, rejected, dropped} = upstream;
  const isInUse = selected && status.work.source === "upstream";

  return renderItem(problem ? "error" : warning ? "warning" : connected ? "ok" : "idle", url,
    isInUse ? "in use" : problem ? "failed" : connected ? "standing by" : "not connected",
    (problem || warning) && formatSentence(problem || warning),
    [`Sent ${formatCount(sent, "share")} as “${user}” since the start. It accepted ${formatInteger(accepted)}, `,
      `worth ${formatDifficulty(upstream.accepted_work)}, and rejected ${formatInteger(rejected)}.`,
      dropped && ` ${formatInteger(dropped)} could not be sent.`]);
}

/** @param {PageData} data */
export const renderBackends = ({status}) => createElement("div.columns", {id: "backends"},
  renderItemCard("nodes", "Nodes", status.nodes?.map(node => renderNodeItem(node, status))),
  renderItemCard("devices", "Devices", status.devices?.map(renderDeviceItem)),
  renderItemCard("auxiliary", "Merged mining", status.auxiliary?.map(chain => renderChainItem(chain, status))),
  status.upstream && renderItemCard("upstream", "Upstream",
    status.upstreams?.map(upstream => renderUpstreamItem(upstream, status)),
    `In all, miners did ${formatCount(status.upstream.shares, "share")} of upstream work, ` +
    `worth ${formatDifficulty(status.upstream.work)}. It is kept out of the payout window.`));
