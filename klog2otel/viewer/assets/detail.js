// The selected item: who and where, what held it, its waterfall, its log lines and its attributes.

import {
  clusterOf,
  detailsOf,
  endOf,
  incidents,
  isOperation,
  itemWithId,
  items,
  overlaps,
  page,
  requests,
  serverOf,
} from "page/data.js";
import { button, byId, element, fill, swatch } from "page/dom.js";
import { clockText, joined, lengthText, stamp, statusText } from "page/format.js";
import { logLines } from "page/lines.js";
import { causesOf } from "page/shapes.js";
import { onChange, select, selectedItem, state } from "page/state.js";
import { reveal } from "page/timeline.js";
import { waterfall } from "page/waterfall.js";

const pane = byId("detail");

/** Shown until something is selected: the worst incident, a boot, a startup or the first finding. */
const firstShown =
  itemWithId.get(page.incidents[0]?.id) ??
  items.find((item) => item.kind === "boot") ??
  items.find((item) => item.kind === "startup" && !item.partOf) ??
  itemWithId.get(page.findings[0]?.trace_id ?? "");

const shownItem = () => (state.trace ? selectedItem() : firstShown);

let isOnScreen = false;

export function startDetail() {
  // The pane counts as seen once its top has come well above the bottom of the screen.
  const watcher = new IntersectionObserver(
    (entries) => {
      isOnScreen = entries[entries.length - 1].isIntersecting;
      showPeek();
    },
    { rootMargin: "0px 0px -140px" },
  );
  watcher.observe(pane);
  onChange(["trace"], showDetail);
  onChange(["trace"], showPeek);
  return showDetail();
}

/**
 * Selects an item and takes the reader, and the keyboard, to its details.
 * @param {Item} item
 */
export function open(item) {
  select(item);
  goToPane();
}

function goToPane() {
  pane.focus({ preventScroll: true });
  if (!isOnScreen || pane.getBoundingClientRect().top < 0) pane.scrollIntoView();
}

/** While the pane is off the screen, a bar at the bottom shows what is selected. */
function showPeek() {
  const item = selectedItem();
  byId("peek").hidden = !item || isOnScreen;
  if (!item) return;
  const about = joined(
    item.client,
    item.length > 0 && lengthText(item.length),
    item.kind !== "mark" && item.kind !== "state" && statusText(item),
  );
  const text = element("span", "", element("b", "", item.name), " ", about);
  fill(byId("peek"), text, button("", goToPane, "Show details"));
}

async function showDetail() {
  const item = shownItem();
  // Before a selection, the pane only fills the room beside the table.
  pane.hidden = !state.trace && !requests.length && page.incidents.length > 0;
  if (!item) {
    const why = state.trace ? "That trace is not on this page. " : "";
    return fill(
      pane,
      element("p", "muted", `${why}Select something on the timeline to see its details.`),
    );
  }
  const details = await detailsOf(item);
  if (item !== shownItem()) return;
  const root = details.spans.at(0);
  fill(
    pane,
    element("div", "bar", element("h2", "", item.name), tools(item, details.link)),
    element(
      "p",
      "muted",
      joined(stamp(item.start), item.length > 0 && lengthText(item.length), details.citation),
    ),
    chips(item, details),
    item.kind === "state" && element("p", item.failed ? "error" : "", `It ${item.note}`),
    details.error && element("p", "error", `✕ ${details.error}`),
    details.incomplete && element("p", "error", "The log holds only a part of this trace."),
    ...linksToCauses(item),
    timeSpent(item),
    root && waterfall(details.spans, { detailsOf: spanDetails, open }),
    (details.lines.length > 0 || !!details.source) && element("h3", "", "Log text"),
    details.source && element("p", "muted source", details.source),
    details.lines.length > 0 && logLines(details.lines),
    ...(root && isOperation(item) ? [element("h3", "", "Attributes"), ...spanDetails(root)] : []),
  );
}

/**
 * The figures behind the colours of its bar.
 * @param {Item} item
 */
function timeSpent(item) {
  const parts = causesOf(item).map(([cause, length]) =>
    element(
      "li",
      "",
      swatch(cause),
      page.spentOn[cause],
      element("span", "muted", lengthText(length)),
    ),
  );
  return parts.length > 0 && element("ul", "legend spent", ...parts);
}

/**
 * @param {Item} item
 * @param {Details} details
 */
function chips(item, details) {
  const server = serverOf(item);
  const facts = [...details.facts, ...(server ? [["server", server.name]] : [])];
  const rows = facts.map(([label, value]) =>
    element("div", "", element("dt", "", label), element("dd", "", value)),
  );
  return element("dl", "chips", ...rows);
}

/**
 * An incident names only its worst requests, so other items are linked to it by their time alone.
 * @param {Item} item
 */
function linksToCauses(item) {
  if (item.kind === "incident") return [];
  const holders = items.filter((other) => other.holds?.includes(item.id));
  const during = incidents.filter(
    (it) =>
      overlaps(it, [item.start, endOf(item)]) &&
      clusterOf(it) === clusterOf(item) &&
      !holders.includes(it),
  );
  return [links(holders, "Held by"), links(during, "During")];
}

/**
 * @param {Item} item
 * @param {string} [link]
 */
function tools(item, link) {
  const zoom = button("", () => reveal(item.start, endOf(item), { trace: item.id }), "Zoom to it");
  const backend = element("a", "", "Open the trace");
  Object.assign(backend, { href: link, target: "_blank", rel: "noreferrer" });
  return element("div", "tools", link && backend, zoom);
}

/**
 * @param {Item[]} others
 * @param {string} verb
 */
function links(others, verb) {
  const buttons = others.map((other) => {
    const what = other.kind === "incident" ? `the incident “${other.name}”` : other.name;
    const text = `${verb} ${what} at ${clockText(other.start)}`;
    return button("", () => open(other), text);
  });
  return buttons.length > 0 && element("div", "links", ...buttons);
}

/** @param {Span} span */
function spanDetails(span) {
  const rows = Object.entries(span.attributes).flatMap(([key, value]) => [
    element("dt", "", key),
    element("dd", "", value),
  ]);
  return [
    links(
      (span.links ?? []).flatMap((id) => itemWithId.get(id) ?? []),
      "Open",
    ),
    span.parent >= 0 && span.error && element("p", "error", `✕ ${span.error}`),
    element("dl", "facts", ...rows),
  ];
}
