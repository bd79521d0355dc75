// The timeline's legend: the colours in view, and each cause's share of the slow time there.

import { overlaps } from "page/data.js";
import { byId, element, fill, swatch } from "page/dom.js";
import { passing } from "page/filters.js";
import { CAUSES, numberText } from "page/format.js";
import { shownRange } from "page/state.js";
import { trafficLayers } from "page/traffic.js";

/** @param {number} peakRate In requests a second. */
export function showLegend(peakRate) {
  const range = shownRange();
  const inView = passing.filter((item) => overlaps(item, range));
  const causes = Object.entries(CAUSES).map(([cause, label]) => {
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
    inView.some((item) => item.failed) &&
      element("li", "", element("span", "failed", "✕"), "failed"),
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
