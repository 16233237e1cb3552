// The route, which is stored in the URL's fragment, and the API data that the page shows for it.

export const WORKER_PAGE_SIZE = 15;
export const LIST_PAGE_SIZE = 10;
const FETCH_TIMEOUT_MS = 6000;

/** On the members' listener, the address is the URL's last path segment and the API has no operator's data. */
export const IS_MEMBER_SITE = document.getElementById("page")?.dataset.site === "members";

const DEFAULT_ROUTE = {address: "", span: "hour", state: "", sort: "hashrate", order: "descending", search: "",
  workers: "0", window: "0", omitted: "0", blocks: "0", coinbase: ""};

/**
 * @typedef {typeof DEFAULT_ROUTE} Route `workers`, `window`, `omitted` and `blocks` are offsets into those lists.
 *   `coinbase` is the size limit of the coinbase whose omitted members are listed.
 */

/**
 * @template Row
 * @typedef {{rows: Row[], totalCount: number}} List
 */

/**
 * @typedef {object} PageData An optional property is absent if its request failed or does not apply.
 * @property {Route} route
 * @property {Status} status its health and workers are those of `member`, if there is one
 * @property {Address} [member]
 * @property {List<PoolWorker>} [workers]
 * @property {List<Block>} [blocks]
 * @property {Chain[]} [chains] the parent chain first
 * @property {HashrateHistory} [hashrateHistory]
 * @property {Adjustment[]} [adjustments]
 * @property {Output[]} [outputs]
 * @property {Coinbase[]} [coinbases]
 * @property {PayoutWindow | null} [payoutWindow]
 * @property {ApiError} [error] of the first request that failed
 */

export class ApiError extends Error {
  /** @param {string} message @param {number} statusCode 0 if there was no response */
  constructor(message, statusCode) {
    super(message);
    this.statusCode = statusCode;
  }
}

/** @param {Status} status */
export const isProxy = status => !status.health.checks.some(({topic}) => topic === "nodes");

/** @returns {Route} */
export function getCurrentRoute() {
  const route = {...DEFAULT_ROUTE, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1)))};
  // Unlike decodeURIComponent, URLSearchParams tolerates a stray percent sign.
  const lastSegment = new URLSearchParams(`segment=${location.pathname.split("/").pop()}`).get("segment") ?? "";

  return {...route, address: (IS_MEMBER_SITE ? lastSegment : route.address).trim()};
}

/** @type {(changes: Partial<Route>, baseRoute?: Route) => string} */
export function formatRouteLink(changes, baseRoute = DEFAULT_ROUTE) {
  const defaults = new URLSearchParams(DEFAULT_ROUTE);
  const overrides = Object.entries({...baseRoute, ...changes})
    .filter(([name, value]) => value !== defaults.get(name) && !(IS_MEMBER_SITE && name === "address"));

  return `#${new URLSearchParams(overrides)}`;
}

/** @type {(resource: string, query: Record<string, string | number>) => string} */
export const formatApiLink = (resource, query) => `api/v1/${resource}?${new URLSearchParams(
  Object.entries(query).map(([name, value]) => [name, `${value}`]).filter(([, value]) => value))}`;

/** @type {(resource: string, query: Record<string, string | number>) => Promise<any>} */
async function fetchApi(resource, query) {
  // The page's URL may contain credentials, and fetch rejects such URLs.
  const url = new URL(formatApiLink(resource, query), location.origin + location.pathname);
  const response = await fetch(url, {signal: AbortSignal.timeout(FETCH_TIMEOUT_MS)}).catch(() => {
    throw new ApiError("the pool does not answer", 0);
  });
  const totalCount = response.headers.get("X-Total-Count");

  if (response.status === 401) throw new ApiError("the password has changed; reload the page to enter it", 401);
  if (!response.ok)
    throw new ApiError(response.headers.get("Content-Type")?.startsWith("text/plain") ? (await response.text()).trim()
      : `the proxy in front of the pool answered HTTP ${response.status}`, response.status);
  return totalCount ? {rows: await response.json(), totalCount: Number(totalCount)} : response.json();
}

/**
 * One request comes first, so that an outdated password costs one failed attempt and not ten.
 * @param {Route} route
 * @returns {Promise<PageData | Address>} only the address, if it is invalid
 */
export async function fetchPageData(route) {
  const {address, span, state, sort, order, search} = route;
  /** @type {Address | undefined} */
  const member = address ? await fetchApi("address", {address}) : undefined;

  if (member?.status === "invalid") return member;
  /** @type {PageData} */
  const data = {route, member, status: await fetchApi("status", {address})};
  const limit = LIST_PAGE_SIZE;
  /** @type {(key: keyof PageData, resource: string, query?: Record<string, string | number>) => Promise<unknown>} */
  const load = (key, resource, query) => fetchApi(resource, {address, ...query})
    .then(value => (data[key] = value), error => (data.error ??= error));

  await Promise.all([
    load("workers", "workers", {state, sort, order, label: search, offset: route.workers, limit: WORKER_PAGE_SIZE}),
    load("hashrateHistory", "history", {span}),
    load("chains", "chains"),
    load("blocks", "blocks", {offset: route.blocks, limit}),
    load("adjustments", "adjustments"),
    ...address ? [] : [
      load("outputs", "coinbase"),
      load("payoutWindow", "window", {offset: route.window, limit}),
      load("coinbases", "omitted", {offset: route.omitted, limit})]]);
  return data;
}
