// The timeline's legend: the colours and shapes in view, and each cause's share of the slow time there.

import { culprits, isOperation, items, overlaps, page } from "page/data.js";
import { byId, element, fill, swatch } from "page/dom.js";
import { passing } from "page/filters.js";
import { numberText } from "page/format.js";
import { isInCluster, shownRange } from "page/state.js";
import { trafficLayers } from "page/traffic.js";

/** @type {[label: string, colour: string, shape: string, isShownBy: (item: Item) => boolean][]} */
const SHAPES = [
  ["starting", "startup", "band", ({ kind }) => kind === "startup" || kind === "boot"],
  ["running", "healthy", "line", isState("running")],
  ["paused", "failed", "line", isState("paused")],
  ["stopped", "span", "band", isState("stopped")],
  ["dead", "failed", "band", isState("dead")],
  ["died at some point", "failed", "dotted", isState("died")],
  ["no sign of it", "span", "dotted", isState("no sign")],
  ["no log", "span", "hatched", isState("no log")],
  ["incident", "incident", "band", ({ kind }) => kind === "incident"],
  ["requests waiting for storage", "stall", "band", ({ kind }) => kind === "stall"],
  ["log line about a fault", "failed", "diamond", ({ kind, failed }) => kind === "mark" && failed],
  [
    "log line that may be a symptom",
    "stall",
    "diamond",
    ({ kind, failed }) => kind === "mark" && !failed,
  ],
];

/** @param {string} name */
function isState(name) {
  return (/** @type {Item} */ item) => item.kind === "state" && item.name === name;
}

/** @param {number} peakRate In requests a second. */
export function showLegend(peakRate) {
  const range = shownRange();
  const inView = passing.filter((item) => overlaps(item, range));
  const causes = Object.entries(page.spentOn).map(([cause, label]) => {
    return {
      cause,
      label,
      time: inView.reduce((sum, item) => sum + (item.split?.[cause] ?? 0), 0),
    };
  });
  const total = causes.reduce((sum, { time }) => sum + time, 0);
  const shares = causes
    .filter(({ time }) => time >= total * 0.005 && time > 0)
    .map(({ cause, label, time }) => {
      const share = element("span", "muted", `${Math.round((time / total) * 100)}%`);
      return element("li", "", swatch(cause), `${label} `, share);
    });
  fill(
    byId("legend"),
    total > 0 && element("li", "muted", "Slow time in view"),
    ...shares,
    inView.some((item) => item.kind === "datastore") &&
      element("li", "", swatch("datastore"), "inside the datastore"),
    ...culprits
      .filter((client) => inView.some((item) => item.client === client))
      .map((client) => element("li", "", swatch("culprit"), `${client}, the culprit`)),
    inView.some((item) => item.failed) &&
      element("li", "", element("span", "failed", "✕"), "failed"),
  );
  const events = items.filter((it) => !isOperation(it) && overlaps(it, range) && isInCluster(it));
  fill(
    byId("event-legend"),
    ...SHAPES.map(
      ([label, colour, shape, isShownBy]) =>
        events.some(isShownBy) && element("li", "", swatch(colour, shape), label),
    ),
  );
  byId("traffic-legend").hidden = !peakRate;
  const peak = numberText(Number(peakRate.toPrecision(peakRate < 10 ? 2 : 3)));
  fill(
    byId("traffic-legend"),
    element("li", "muted", `All requests, up to ${peak} a second`),
    ...trafficLayers().map(([label, colour]) => element("li", "", swatch(colour), label)),
    element("li", "", swatch("failed"), "errors"),
  );
}
