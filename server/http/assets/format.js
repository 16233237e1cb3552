// Formats numbers, amounts, times and names as text.

const SI_PREFIXES = ["", "k", "M", "G", "T", "P", "E", "Z"];

/** @type {[name: string, seconds: number][]} */
const TIME_UNITS = [["year", 31557600], ["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

const INTEGER_FORMAT = new Intl.NumberFormat("en", {maximumFractionDigits: 0});
const THREE_DIGIT_FORMAT = new Intl.NumberFormat("en", {maximumSignificantDigits: 3});
const TWO_DIGIT_FORMAT = new Intl.NumberFormat("en", {maximumSignificantDigits: 2});

/** @param {number} value */
export const formatInteger = value => INTEGER_FORMAT.format(value);

/** @type {(count: number, singular: string, plural?: string) => string} */
export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${formatInteger(count)} ${count === 1 ? singular : plural}`;

/** @param {number} value */
function formatWithPrefix(value) {
  let prefixIndex = 0;

  for (; value >= 999.5 && prefixIndex + 1 < SI_PREFIXES.length; prefixIndex++) value /= 1000;
  return `${THREE_DIGIT_FORMAT.format(value)} ${SI_PREFIXES[prefixIndex]}`;
}

/** @param {number} hashrate in hashes per second */
export const formatHashrate = hashrate => `${formatWithPrefix(hashrate < 0.005 ? 0 : hashrate)}H/s`;

/** @param {number} difficulty */
export const formatDifficulty = difficulty =>
  (difficulty && difficulty < 1e-3 ? difficulty.toExponential(1) : formatWithPrefix(difficulty).trim());

/** @type {(amount: number, unit: Unit) => string} */
export function formatCoins(amount, {decimals}) {
  const digits = BigInt(Math.abs(amount)).toString().padStart(decimals + 1, "0");
  const pointIndex = digits.length - decimals;
  const fraction = decimals ? `.${digits.slice(pointIndex)}` : "";

  return `${amount < 0 ? "−" : ""}${formatInteger(Number(digits.slice(0, pointIndex)))}${fraction}`;
}

/** @type {(amount: number, unit: Unit) => string} */
export const formatAmount = (amount, unit) =>
  `${formatCoins(amount, unit).replace(/\.0*$|(\.\d*?)0+$/, "$1")} ${unit.ticker}`;

/** @param {number} fraction */
export const formatPercent = fraction => (fraction > 0 && fraction < 1e-4 ? "under 0.01%"
  : `${(fraction < 0.1 ? TWO_DIGIT_FORMAT : THREE_DIGIT_FORMAT).format(100 * fraction)}%`);

/** @param {number} value */
function formatLargeNumber(value) {
  const exponent = Math.floor(Math.log10(value) / 3);
  const suffix = ["", "", " million", " billion", " trillion"][Math.max(0, exponent)];

  if (suffix === undefined) return value.toExponential(1);
  return TWO_DIGIT_FORMAT.format(suffix ? value / 1000 ** exponent : value) + suffix;
}

/** @param {number} probability */
export function formatProbability(probability) {
  if (probability > 0.99) return "over 99%";
  return probability >= 0.1 ? `${formatInteger(100 * probability)}%` : `1 in ${formatLargeNumber(1 / probability)}`;
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 1) return "under a second";
  const [unit, unitSeconds] = TIME_UNITS.find(([, size]) => seconds >= 2 * size) ?? TIME_UNITS[TIME_UNITS.length - 1];
  const count = formatLargeNumber(seconds / unitSeconds);

  return `${count} ${unit}${count === "1" ? "" : "s"}`;
}

/** @param {number} seconds */
export function formatAge(seconds) {
  if (seconds < 2) return "just now";
  if (seconds < 120) return `${formatInteger(seconds)} s ago`;
  if (seconds < 7200) return `${formatInteger(seconds / 60)} min ago`;
  return seconds < 172800 ? `${formatInteger(seconds / 3600)} h ago` : `${formatInteger(seconds / 86400)} days ago`;
}

/** @type {(unixSeconds: number, options?: Intl.DateTimeFormatOptions) => string} */
export const formatDate = (unixSeconds, options = {dateStyle: "medium", timeStyle: "short"}) =>
  new Date(1000 * unixSeconds).toLocaleString(undefined, options);

/** @param {string} text */
export const capitalizeText = text => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * The API's messages have no capital and no full stop. A leading address or URL is not capitalized.
 * @param {string} message
 */
export const formatClause = message => (/^[a-z]+( |$)/.test(message) ? capitalizeText(message) : message);

/** @param {string} message */
export const formatSentence = message => `${formatClause(message)}.`;
