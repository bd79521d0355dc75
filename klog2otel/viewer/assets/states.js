// Each server's state over time: its strip on the timeline, and the table of how its runs ended.

import { endOf, isEnding, items, overlaps, page, serverOf } from "page/data.js";
import { open } from "page/detail.js";
import { button, byId, element, fill, longName } from "page/dom.js";
import { clockText, lengthText } from "page/format.js";
import { STRIP_HEIGHT } from "page/lanes.js";
import { isInCluster, onChange } from "page/state.js";

/** @import { TimeCanvas } from "page/canvas.js" */
/** @import { PlacedGroup } from "page/lanes.js" */

const LINE_HEIGHT = 2;
const MAX_ROWS = 500;
/** @type {Record<string, string>} */
const LINE_COLOURS = { running: "healthy", starting: "startup", paused: "failed" };

/**
 * What lies behind a group's shapes: a line while it runs, and hatching where it has no log.
 * @param {TimeCanvas} canvas
 * @param {PlacedGroup} group
 */
export function drawStates(canvas, group) {
  for (const item of group.states.filter((each) => overlaps(each, canvas.range))) {
    const left = Math.max(canvas.x(item.start), 0);
    const width = Math.max(Math.min(canvas.x(endOf(item)), canvas.width) - left, 1);
    const top = group.stripsTop + STRIP_HEIGHT - 2 - LINE_HEIGHT;
    if (item.name === "no log") {
      canvas.hatch([left, group.stripsTop - 3, width, group.bottom - group.stripsTop + 3]);
    } else if (item.name === "no sign") {
      canvas.dots("span", left, top, width);
    } else {
      canvas.fill(LINE_COLOURS[item.name], [left, top, width, LINE_HEIGHT]);
    }
    canvas.targets.push({ role: "state", item, box: [left, top, width, LINE_HEIGHT] });
  }
}

export function startEndings() {
  const show = () => {
    const endings = items.filter((item) => isEnding(item) && isInCluster(item));
    byId("endings-card").hidden = !endings.length;
    byId("endings-count").textContent =
      endings.length > MAX_ROWS ? `The first ${MAX_ROWS} of ${endings.length}` : "";
    fill(byId("endings"), ...endings.slice(0, MAX_ROWS).map(rowOf));
  };
  onChange(["cluster"], show);
  show();
}

/** @param {Item} ending */
function rowOf(ending) {
  const next = ending.isLast ? "no later start is logged" : `${lengthText(ending.length)} later`;
  const { service = "", name = "" } = serverOf(ending) ?? {};
  const isAlone = page.servers.every((other) => other.name === name);
  const who = isAlone ? service : name.includes(service) ? name : `${service} ${name}`;
  const when = `${ending.name === "died" ? "after " : ""}${clockText(ending.start)}`;
  return element(
    "tr",
    "",
    element(
      "td",
      "",
      button("plain", () => open(ending), when),
    ),
    element("td", "", longName(who)),
    element("td", "", ending.failed && element("span", "failed", "✕ "), ending.note),
    element("td", "muted", next),
  );
}
