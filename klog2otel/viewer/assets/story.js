// The top of the page: an incident as a chain from its root to its consequences, what the logs
// cannot show, and then other findings.

import { incidents, itemWithId, items, page } from "page/data.js";
import { open } from "page/detail.js";
import { button, byId, element, fill, longName, scrollToRow, unfolding } from "page/dom.js";
import {
  clockText,
  joined,
  lengthText,
  numberText,
  rangeText,
  statusText,
  timeOf,
} from "page/format.js";
import {
  NO_FILTERS,
  around,
  isInCluster,
  navigate,
  onChange,
  rangeChanges,
  state,
} from "page/state.js";
import { reveal } from "page/timeline.js";

const COPY = "Copy as Markdown";
const SHOWN_LINKS = 8;
const COPIED_MS = 2000;

const listedIncidents = () =>
  page.incidents.filter(({ cluster }) => isInCluster({ server: null, cluster }));

const shownIncident = () =>
  page.incidents.find(({ id }) => id === state.incident) ?? listedIncidents().at(0);

/**
 * Shows one cluster in a stretch of time, with its worst incident there.
 * @param {string} cluster
 * @param {number} from
 * @param {number} to
 */
export function showCluster(cluster, from, to) {
  const worst = page.incidents.find(
    (each) => (each.cluster ?? "") === cluster && each.span[0] <= to && each.span[1] >= from,
  );
  const id = worst?.id ?? "";
  navigate({ ...NO_FILTERS, ...rangeChanges([from, to]), cluster, incident: id, trace: id });
}

export function startStory() {
  fill(byId("findings"), ...page.findings.map(findingCard));
  byId("findings").hidden = !page.findings.length;
  fill(byId("unseen"), ...page.unseen.map((text) => element("li", "", text)));
  byId("unseen").hidden = !page.unseen.length;
  fill(byId("incidents"), ...page.incidents.map(incidentRow));
  onChange(["incident", "cluster"], showStory);
  showStory();
}

function showStory() {
  const incident = shownIncident();
  byId("story").dataset.tells = incident
    ? "incident"
    : page.verdict?.healthy
      ? "health"
      : "nothing";
  fill(byId("told"), ...(incident ? incidentParts(incident) : verdictParts()));
  const listed = listedIncidents();
  byId("incidents").hidden = listed.length < 2;
  byId("incidents")
    .querySelectorAll("button")
    .forEach((row, rank) => {
      row.hidden = !listed.includes(page.incidents[rank]);
      row.ariaCurrent = String(page.incidents[rank] === incident);
    });
  scrollToRow(byId("incidents"), byId("incidents").querySelector("[aria-current=true]"));
}

function verdictParts() {
  if (!page.verdict) {
    const text = incidents.some(isInCluster)
      ? `The incidents of ${state.cluster} are on the timeline. The story tells only worse ones.`
      : `No incident was found in ${state.cluster}.`;
    return [element("h1", "", text)];
  }
  const title = page.verdict.healthy ? "Healthy" : "Cannot tell";
  return [
    element("div", "bar", element("span", "kind", title), element("div", "tools", copyButton())),
    element("h1", "", page.verdict.headline),
    ...page.verdict.notes.map((note) => element("p", "", note)),
  ];
}

/** @param {Incident} incident */
function incidentParts(incident) {
  const { id, start, end, evidence } = incident;
  const count = listedIncidents().length;
  const rank = listedIncidents().indexOf(incident);
  const title =
    count === 1
      ? "Incident"
      : rank
        ? `Incident ${rank + 1} of ${count}`
        : `The worst of ${count} incidents`;
  const when = end > 0 && `${rangeText([start, end])}, ${page.zone}`;
  const zoom = end > 0 && button("", () => reveal(start, end, { trace: id }), "Zoom to it");
  const held = heldBy(incident);
  return [
    element(
      "div",
      "bar",
      element("span", "kind", title),
      element("span", "muted", joined(when, incident.on && `on ${incident.on}`)),
      element("div", "tools", copyButton(), zoom),
    ),
    element("h1", "", incident.headline),
    incident.about && element("p", "", incident.about),
    ...chainOf(incident),
    incident.recovery && element("p", incident.ongoing ? "failed" : "", incident.recovery),
    incident.next && element("p", "", element("b", "", "Next: "), incident.next),
    evidence.length > 0 &&
      unfolding(element("summary", "more", "The evidence"), () => [
        element("ol", "evidence", ...evidence.map((link) => linkRow(link, true))),
      ]),
    held.length > 0 &&
      unfolding(element("summary", "more", "The worst requests that it held"), () => [
        element("div", "held scrolls", ...held.map(heldRow)),
      ]),
  ];
}

function copyButton() {
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(page.markdown);
      made.textContent = "Copied";
      setTimeout(() => (made.textContent = COPY), COPIED_MS);
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      const text = element("textarea", "", page.markdown);
      byId("told").querySelector("textarea")?.remove();
      byId("told").append(Object.assign(text, { readOnly: true, ariaLabel: "Markdown to copy" }));
      text.focus();
      text.select();
    }
  };
  const made = button("", copy, COPY);
  return made;
}

/** @param {Incident} incident */
function chainOf({ chain: links, stated }) {
  const root = links.findIndex((link) => link.isRoot);
  const rows = links.map((link, place) => {
    const row = linkRow(link, stated && place === root);
    row.classList.add(place < root ? "earlier" : place > root ? "later" : "root");
    return row;
  });
  const shown = root + SHOWN_LINKS;
  const rest = rows.length > shown + 1 ? rows.splice(shown) : [];
  const more = element("summary", "more", `${numberText(rest.length)} later consequences`);
  return [
    rows.length > 0 && element("ol", "chain", ...rows),
    rest.length > 0 && unfolding(more, () => [element("ol", "chain", ...rest)]),
  ];
}

/**
 * @param {Link} link
 * @param {boolean} showsLine Whether its log line is unfolded at first.
 */
function linkRow({ time, server, says, text, citation, count = 1 }, showsLine) {
  /** @param {string} words The row names the server once. */
  const plain = (words) =>
    (words.startsWith(`${server} `) ? words.slice(server.length) : words).trim();
  const where = joined(plain(citation), !!text && count > 1 && `one of ${numberText(count)} lines`);
  const line = element("details", "", element("summary", "", where), element("code", "", text));
  line.open = showsLine;
  return element(
    "li",
    "link",
    element("span", "muted", time > 0 && clockText(time)),
    server ? longName(server, "server") : element("span", ""),
    element("div", "", element("p", "", plain(says)), text ? line : element("small", "", where)),
  );
}

/**
 * The failed first, and then the slowest.
 * @param {Incident} incident
 */
function heldBy(incident) {
  const held = (itemWithId.get(incident.id)?.holds ?? []).flatMap((id) => itemWithId.get(id) ?? []);
  return held.sort((a, b) => Number(b.failed) - Number(a.failed) || b.length - a.length);
}

/** @param {Item} request */
function heldRow(request) {
  const about = joined(request.client, lengthText(request.length), clockText(request.start));
  const status = element("span", request.failed ? "failed" : "muted", statusText(request));
  return button(
    "",
    () => open(request),
    element("span", "", element("b", "", request.name), ` ${about} `, status),
    element("small", "", request.path),
  );
}

/** @param {Incident} incident */
function incidentRow({ id, start, end, headline, on }) {
  const onTimeline = end ? { ...NO_FILTERS, ...rangeChanges(around(start, end)), trace: id } : {};
  return button(
    "",
    () => navigate({ ...onTimeline, incident: id }),
    element("span", "muted", end > 0 && element("span", "", clockText(start)), on && longName(on)),
    element("span", "", headline),
  );
}

/** @param {Finding} finding */
function findingCard(finding) {
  const [start, end] = [finding.start, finding.end].map(timeOf);
  const show = () => reveal(start, end, { trace: subjectOf(finding)?.id ?? "" });
  return element(
    "div",
    `finding ${finding.kind}`,
    element(
      "div",
      "bar",
      element("span", "kind", finding.kind),
      element("div", "tools", end > 0 && button("plain", show, "Zoom to it")),
    ),
    element("p", "", finding.text),
    !finding.routine && finding.next && element("p", "", element("b", "", "Next: "), finding.next),
    element("small", "", finding.where),
  );
}

/**
 * A finding with no trace of its own, such as a webhook's, begins with the item that it cites.
 * @param {Finding} finding
 */
function subjectOf({ trace_id: id, start }) {
  return (
    itemWithId.get(id ?? "") ??
    items.find((item) => !item.partOf && Math.abs(item.start - timeOf(start)) < 1)
  );
}
