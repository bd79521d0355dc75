// The table of repeated errors.

import { page } from "page/data.js";
import { button, byId, element, fill } from "page/dom.js";
import { clockText, numberText, timeOf } from "page/format.js";
import { reveal } from "page/timeline.js";

export function showErrors() {
  byId("errors-card").hidden = !page.errors.length;
  fill(byId("errors"), ...page.errors.map(rowOf));
}

/** @param {ErrorRow} error */
function rowOf({ count, server, text, where, ...times }) {
  const [first, last] = [times.first, times.last].map(timeOf);
  const when = [...new Set([clockText(first), clockText(last)])].join(" to ");
  return element(
    "tr",
    "",
    element("td", "", numberText(count)),
    element("td", "", server),
    element("td", "", first > 0 && button("plain", () => reveal(first, last, {}), when)),
    element("td", "", element("code", "", text), element("small", "", where)),
  );
}
