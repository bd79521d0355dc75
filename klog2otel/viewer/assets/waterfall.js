// A trace as a waterfall. It is coloured by service if it has several, and otherwise by cause.

import { itemWithId } from "page/data.js";
import { button, element, swatch } from "page/dom.js";
import { joined, lengthText, numberText } from "page/format.js";

const MAX_ROWS = 2000;
const SMALLEST_GAP = 2; // ms; printed clocks are cut to the millisecond
const INSTANT = 0.002; // ms; the span of a single log line is given a microsecond
const MAX_INDENT = 8;

/** @type {Record<string, string>} */
const SERVICE_COLOURS = {
  "kube-apiserver": "storage",
  etcd: "datastore",
  kine: "datastore",
  "kube-controller-manager": "startup",
  "kube-scheduler": "webhook",
};

/**
 * @param {Span[]} spans
 * @param {{inspect: (span: Span) => void, open: (item: Item) => void}} actions A row that stands
 *   for another trace on this page opens it. Any other row is inspected.
 */
export function waterfall(spans, { inspect, open }) {
  const services = [...new Set(spans.map((span) => span.service))].filter(Boolean).sort();
  /** @param {Span} span */
  const colourOf = (span) =>
    (services.length > 1 && span.service ? SERVICE_COLOURS[span.service] : span.colour) ?? "span";
  const list = element("div", "waterfall");
  for (const { span, depth, children } of inTreeOrder(spans)) {
    const linked = depth ? itemWithId.get(span.links?.[0] ?? "") : undefined;
    const onClick = () => {
      if (linked) return open(linked);
      for (const other of list.children) other.ariaCurrent = String(other === row);
      inspect(span);
    };
    const name = nameOf(span, depth);
    const isInstant = span.end - span.start < INSTANT;
    const length = !isInstant && `${span.inferred ? "~" : ""}${lengthText(span.end - span.start)}`;
    const track = trackOf(span, children, colourOf(span), spans[0].end);
    const row = button(
      linked ? "span opens" : "span",
      onClick,
      name,
      track,
      element("span", "", length),
    );
    row.title = joined(span.name, span.who, span.service);
    list.append(row);
  }
  const undrawn = spans.length - list.childElementCount;
  if (undrawn)
    list.append(element("p", "muted", `${numberText(undrawn)} more spans are not drawn.`));
  const legend = element(
    "ul",
    "legend",
    ...(services.length > 1 ? services : []).map((name) =>
      element("li", "", swatch(SERVICE_COLOURS[name] ?? "span"), name),
    ),
    list.querySelector(".inferred") &&
      element("li", "", swatch("span", "inferred"), "inferred position"),
    list.querySelector(".gap") &&
      element("li", "", swatch("span", "gap"), "no step accounts for this time"),
  );
  return element("div", "", list, legend);
}

/** @param {Span[]} spans */
function* inTreeOrder(spans) {
  /** @type {number[][]} */
  const childrenOf = spans.map(() => []);
  spans.forEach((span, place) => childrenOf[span.parent]?.push(place));
  const pending = [{ place: 0, depth: 0 }];
  for (let rows = 0, next; rows < MAX_ROWS && (next = pending.pop()); rows++) {
    const { place, depth } = next;
    const children = childrenOf[place].sort((a, b) => spans[a].start - spans[b].start);
    yield { span: spans[place], depth, children: children.map((child) => spans[child]) };
    for (const child of children.toReversed()) pending.push({ place: child, depth: depth + 1 });
  }
}

/**
 * @param {Span} span
 * @param {number} depth
 */
function nameOf(span, depth) {
  const who = span.who && element("span", "who", ` · ${span.who}`);
  const name = element("span", "", span.error && element("span", "failed", "✕ "), span.name, who);
  name.style.paddingLeft = `${Math.min(depth, MAX_INDENT) * 12}px`;
  return name;
}

/**
 * @param {Span} span
 * @param {Span[]} children
 * @param {string} colour
 * @param {number} total The length of the trace.
 */
function trackOf(span, children, colour, total) {
  const track = element("span", "track");
  /** @type {(mark: HTMLElement, start: number, end: number) => void} */
  const draw = (mark, start, end) => {
    mark.style.left = `${(start / (total || 1)) * 99.5}%`;
    mark.style.width = `${((end - start) / (total || 1)) * 99.5}%`;
    track.append(mark);
  };
  draw(swatch(colour, span.inferred ? "inferred" : ""), span.start, span.end);
  let reached = span.start;
  for (const { start, end } of span.hasGaps
    ? [...children, { start: span.end, end: span.end }]
    : []) {
    if (start - reached > SMALLEST_GAP) draw(swatch("span", "gap"), reached, start);
    reached = Math.max(reached, end);
  }
  return track;
}
