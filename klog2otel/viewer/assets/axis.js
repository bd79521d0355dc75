// The time axis. Ticks fall on round times of the log's zone, on both sides of a clock change.

import { page } from "page/data.js";
import { DAY, coversSeveralDays, stamp } from "page/format.js";

/** @import { TimeCanvas } from "page/canvas.js" */

const STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].map((seconds) => seconds * 1000),
  ...[1, 2, 3, 6, 12].map((hours) => hours * 3_600_000),
  ...[1, 2, 7, 14, 30, 90, 180, 365, 1825, 7300].map((days) => days * DAY),
];

/**
 * @param {TimeRange} range
 * @param {number} width In pixels.
 */
export function ticksOf([from, to], width) {
  const room = coversSeveralDays ? 125 : 85;
  const step = STEPS.find((each) => (each / (to - from)) * width >= room) ?? to - from;
  const withDate = coversSeveralDays ? 5 : 11;
  const part = step >= DAY ? [0, 10] : [withDate, step < 1000 ? 23 : step < 60_000 ? 19 : 16];
  return page.zoneOffsets.flatMap(([begins, offset], place) => {
    const first = place ? Math.max(begins, from) : from;
    const last = Math.min(page.zoneOffsets[place + 1]?.[0] ?? to, to);
    const ticks = [];
    for (let time = Math.ceil((first + offset) / step) * step - offset; time < last; time += step) {
      ticks.push({ time, label: stamp(time).slice(...part) });
    }
    return ticks;
  });
}

/** @param {TimeCanvas} canvas */
export function drawAxis(canvas) {
  for (const { time, label } of ticksOf(canvas.range, canvas.width)) {
    const x = Math.round(canvas.x(time));
    canvas.fill("line", [x, 6, 1, canvas.height], 0.6);
    if (x + canvas.widthOf(label) + 5 < canvas.width) canvas.write("muted", label, x + 5, 12);
  }
}
