// The hashrate chart. The SVG is scaled non-uniformly to fit, so the axis labels are HTML around it.

import {renderCard, renderNote, renderTabs} from "./components.js";
import {formatRouteLink} from "./data.js";
import {createElement} from "./dom.js";
import {capitalizeText, formatDate, formatHashrate} from "./format.js";

const SPANS = ["hour", "day", "month"];
const TIME_LABEL_COUNT = 5;

/**
 * Returns the smallest round number that is at least `value`.
 * @param {number} value
 */
function computeAxisMax(value) {
  const power = 10 ** Math.floor(Math.log10(value));

  return power * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find(step => step * power >= value) ?? 10);
}

/**
 * Omits the last sample if under a third of its period has elapsed, since it is noisy, unless all others are 0.
 * @param {HashrateHistory} history
 */
function selectSamples({start, end, period, hashrates}) {
  const completeSamples = hashrates.slice(0, -1);
  const elapsedSeconds = end - start - completeSamples.length * period;

  return elapsedSeconds < period / 3 && completeSamples.some(Boolean) ? completeSamples : hashrates;
}

/**
 * Each sample is the average of a period, so it is drawn as a step. Nothing is drawn before `firstIndex`.
 * @type {(samples: number[], firstIndex: number, axisMax: number, selectedIndex: number | null) => Element}
 */
function renderPlot(samples, firstIndex, axisMax, selectedIndex) {
  const width = samples.length;
  const heights = samples.map(sample => (100 - 100 * sample / axisMax).toFixed(1));
  const steps = heights.slice(firstIndex).map(height => `V${height}h1`).join("");

  return createElement("svg", {viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", "aria-hidden": true},
    createElement("path.grid", {d: `M0 0H${width}M0 50H${width}M0 100H${width}`}),
    samples.some(Boolean) && [
      createElement("path.area", {d: `M${firstIndex} 100${steps}V100z`}),
      createElement("path.line", {d: `M${firstIndex} ${heights[firstIndex]}${steps}`})],
    selectedIndex !== null && [
      createElement("path.grid", {d: `M${selectedIndex + 0.5} 0V100`}),
      createElement("path.point", {d: `M${selectedIndex + 0.5} ${heights[selectedIndex]}h0`})]);
}

/**
 * @param {import("./data.js").PageData} data
 * @param {number | null} cursorPosition on the time axis, from 0 to 1
 */
export function renderChart({hashrateHistory, route, status}, cursorPosition) {
  if (!hashrateHistory) return null;
  const {start, end, since, period, average} = hashrateHistory;
  const samples = selectSamples(hashrateHistory);
  const lastIndex = samples.length - 1;
  const firstIndex = Math.min(Math.floor((since - start) / period), lastIndex);
  const axisMax = computeAxisMax(Math.max(...samples) || 1);
  const selectedIndex = cursorPosition === null ? null : Math.round(cursorPosition * lastIndex);
  /** @type {Intl.DateTimeFormatOptions} */
  const timeFormat = route.span === "month" ? {month: "short", day: "numeric"} : {timeStyle: "short"};
  const valueText = selectedIndex === null ? `${formatHashrate(average)} on average`
    : `${formatHashrate(samples[selectedIndex])}, ${formatDate(start + selectedIndex * period)}`;
  const tabs = renderTabs("Time span",
    SPANS.map(span => [formatRouteLink({span}, route), span === route.span, capitalizeText(span)]));

  return renderCard("chart", "Hashrate", [renderNote(average > 0 && valueText), tabs],
    createElement("div.chart", {},
      createElement("div.y-axis", {"aria-hidden": true},
        [1, 0.5, 0].map(fraction => createElement("span", {}, average > 0 && formatHashrate(fraction * axisMax)))),
      createElement("div.plot",
        {tabindex: 0, role: "slider", "aria-label": "Hashrate over time", "aria-valuemin": 0,
          "aria-valuemax": lastIndex, "aria-valuenow": selectedIndex ?? lastIndex, "aria-valuetext": valueText},
        renderPlot(samples, firstIndex, axisMax, selectedIndex),
        !average && renderNote(Number(status.workers.last_share) >= end ? "The first shares will show in a moment"
          : "No shares in this span")),
      createElement("div.x-axis", {"aria-hidden": true}, Array.from({length: TIME_LABEL_COUNT}, (_, index) =>
        createElement("span", {},
          formatDate(start + index / (TIME_LABEL_COUNT - 1) * samples.length * period, timeFormat))))));
}
