// The top of the page: an incident as a chain from cause to consequences, then other findings.

import { detailsOf, itemWithId, items, page } from "page/data.js";
import { open } from "page/detail.js";
import { button, byId, element, fill, keepingFocus } from "page/dom.js";
import { clockText, joined, lengthText, rangeText, statusText } from "page/format.js";
import { logLines } from "page/lines.js";
import { NO_FILTERS, around, navigate, onChange, rangeChanges, state } from "page/state.js";
import { reveal } from "page/timeline.js";

const LINKS = /** @type {const} */ ({
  cause: "Cause",
  requests: "Requests held",
  consequences: "Consequences",
});

/** @typedef {keyof typeof LINKS} LinkName */

const shownIncident = () =>
  page.incidents.find(({ id }) => id === state.incident) ?? page.incidents.at(0);

export function startStory() {
  const hasLead = page.incidents.length > 0 || page.verdict !== null;
  fill(
    byId("findings"),
    ...page.findings.map((finding, place) => findingCard(finding, !hasLead && !place)),
  );
  byId("findings").hidden = !page.findings.length;
  byId("story").hidden = !hasLead;
  if (!hasLead) return;
  onChange(["incident", "lines"], () => keepingFocus(byId("story"), showStory));
  showStory();
}

function showStory() {
  const incident = shownIncident();
  byId("story").dataset.tells = incident
    ? "incident"
    : page.verdict?.healthy
      ? "health"
      : "nothing";
  if (incident) return fill(byId("story"), ...incidentParts(incident));
  const notes = (page.verdict?.notes ?? []).map((note) => element("p", "", note));
  fill(byId("story"), element("h1", "", page.verdict?.headline), ...notes);
}

/** @param {Incident} incident */
function incidentParts(incident) {
  const count = page.incidents.length;
  const rank = page.incidents.indexOf(incident);
  const title =
    count === 1
      ? "Incident"
      : rank
        ? `Incident ${rank + 1} of ${count}`
        : `The worst of ${count} incidents`;
  const zoom = () => reveal(incident.start, incident.end, { trace: incident.id });
  const names = /** @type {LinkName[]} */ (Object.keys(LINKS));
  const isDated = incident.end > 0;
  const openName = names.find((name) => name === state.lines);
  return [
    element(
      "div",
      "bar",
      element("span", "kind", title),
      isDated &&
        element("span", "muted", `${rangeText([incident.start, incident.end])}, ${page.zone}`),
      isDated && element("div", "tools", button("", zoom, "Zoom to it")),
    ),
    element("h1", "", incident.headline),
    element("div", "chain", ...names.map((name) => chainLink(incident, name))),
    openName && linesOf(incident, openName),
    incident.next && element("p", "", `Next: ${incident.next}`),
    count > 1 &&
      element(
        "div",
        "incidents",
        ...page.incidents.map((each) => incidentRow(each, each === incident)),
      ),
  ];
}

/**
 * @param {Incident} incident
 * @param {LinkName} name
 */
function chainLink(incident, name) {
  const isOpen = state.lines === name;
  const hasLines = incident[name].lines.length > 0 || heldBy(incident, name).length > 0;
  const quote = name === "cause" && incident.stated && incident.cause.lines.at(0);
  const link = button(
    "link",
    () => navigate({ lines: isOpen ? "" : name }),
    element("span", "kind", LINKS[name]),
    element("strong", "", incident[name].title),
    element("span", "", incident[name].text),
    quote && element("code", "", quote.text),
    hasLines && element("span", "disclose", isOpen ? "Hide the log lines" : "Show the log lines"),
  );
  link.disabled = !hasLines;
  link.ariaExpanded = String(isOpen);
  return link;
}

/**
 * @param {Incident} incident
 * @param {LinkName} name
 */
function linesOf(incident, name) {
  const { lines } = incident[name];
  const held = heldBy(incident, name);
  return element(
    "div",
    "chain-lines",
    lines.length > 0 && logLines(lines),
    held.length > 0 && element("div", "held", ...held.map(heldRow)),
    held.length > 0 &&
      element(
        "p",
        "muted",
        "An incident names its worst requests. The table below has all the slow ones.",
      ),
  );
}

/**
 * The requests that a link lists: the failed first, and then the slowest.
 * @param {Incident} incident
 * @param {LinkName} name
 */
function heldBy(incident, name) {
  const ids = name === "requests" ? (itemWithId.get(incident.id)?.holds ?? []) : [];
  const held = ids.flatMap((id) => itemWithId.get(id) ?? []);
  return held.sort((a, b) => Number(b.failed) - Number(a.failed) || b.length - a.length);
}

/** @param {Item} request */
function heldRow(request) {
  const line = element("code", "");
  detailsOf(request).then(({ citation, lines }) =>
    fill(line, `${citation}  ${lines[0]?.text ?? request.path ?? ""}`),
  );
  const about = joined(request.client, lengthText(request.length), clockText(request.start));
  const status = element("span", request.failed ? "failed" : "muted", statusText(request));
  return button(
    "",
    () => open(request),
    element("span", "", element("b", "", request.name), ` ${about} `, status),
    line,
  );
}

/**
 * @param {Incident} incident
 * @param {boolean} isShown
 */
function incidentRow(incident, isShown) {
  const { id, start, end, headline } = incident;
  const onTimeline = end ? { ...NO_FILTERS, ...rangeChanges(around(start, end)), trace: id } : {};
  const show = () => navigate({ ...onTimeline, incident: id });
  const row = button(
    "",
    show,
    end > 0 && element("span", "muted", clockText(start)),
    element("span", "", headline),
  );
  row.ariaCurrent = String(isShown);
  return row;
}

/**
 * @param {Finding} finding
 * @param {boolean} leads
 */
function findingCard(finding, leads) {
  return button(
    `finding ${finding.kind}${leads ? " lead" : ""}`,
    () => reveal(finding.start, finding.end, { trace: subjectOf(finding)?.id ?? "" }),
    element("span", "kind", finding.kind, element("span", "", finding.citation)),
    element("strong", "", finding.text),
    finding.next && element("span", "muted", `Next: ${finding.next}`),
  );
}

/**
 * A finding with no trace of its own, such as a webhook's, begins with the item that it cites.
 * @param {Finding} finding
 */
function subjectOf({ id, start }) {
  return (
    itemWithId.get(id ?? "") ??
    items.find((item) => !item.partOf && Math.abs(item.start - start) < 1)
  );
}
