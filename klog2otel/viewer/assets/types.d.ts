// The data that the Python modules beside this folder write into the page.
// Times are milliseconds since the epoch, or 0 where the logs tell none. Lengths are milliseconds.

/** One component on one machine. */
interface Server {
  service: string;
  name: string;
  /** Whether it is a part of the control plane, and not a client or a node's program. */
  isCore: boolean;
  cluster?: string;
}

/** Something that the timeline draws and that can be selected. */
interface Item {
  id: string;
  kind: "request" | "datastore" | "stall" | "startup" | "boot" | "incident" | "mark" | "state";
  name: string;
  /** Its position in `Page.servers`, or null if it belongs to the whole control plane. */
  server: number | null;
  start: number;
  length: number;
  failed: boolean;
  /** The trace that it is a part of. Selecting it opens that trace. */
  partOf?: string;
  client?: string;
  path?: string;
  status?: number;
  /** Its time by cause. The keys are those of `Page.spentOn`. */
  split?: Record<string, number>;
  /** The ids of the requests that a stall or an incident held. */
  holds?: string[];
  /** The cluster of an item that has no server. */
  cluster?: string;
  /** What a state means, how a run ended, or why a start did not come up. */
  note?: string;
  /** Whether no start of its server follows this end of a run. */
  isLast?: boolean;
  /** The log lines that a mark stands for, if there are several. */
  count?: number;
  /** Its position among the items, which locates its details. Set when the page loads. */
  place: number;
}

interface LogLine {
  /** Whose log it is in. Empty if there is only one, of an unknown program. */
  log: string;
  line: number;
  text: string;
  time?: number;
  count?: number;
}

/** A row of a waterfall. Its times count from the start of the trace. */
interface Span {
  name: string;
  /** The position of its parent among the spans, or -1. */
  parent: number;
  start: number;
  end: number;
  attributes: Record<string, string>;
  /** Its client or its server, where the name alone would not tell it from its neighbours. */
  who?: string;
  colour?: string;
  inferred?: boolean;
  /** Whether the time that none of its children covers is unaccounted for. */
  hasGaps?: boolean;
  error?: string;
  links?: string[];
}

/** What a selection unpacks. */
interface Details {
  spans: Span[];
  lines: LogLine[];
  /** Shown beside the title, as label and value. */
  facts: [string, string][];
  citation: string;
  /** What it was read from, if `lines` does not hold that. */
  source?: string;
  error?: string;
  incomplete?: boolean;
  /** The URL of this trace in Jaeger or Grafana. */
  link?: string;
}

/** As in `summary --json`, with times in ISO 8601. */
interface Finding {
  kind: string;
  text: string;
  next: string;
  /** Whether healthy servers do this too, so that it needs no next step. */
  routine: boolean;
  where: string;
  start: string;
  end: string;
  /** The item to select. */
  trace_id: string | null;
}

/** A link of an incident's chain, or a piece of its evidence. */
interface Link {
  time: number;
  /** Empty where the logs are of one server. */
  server: string;
  says: string;
  /** Its log line. Empty if it rests on none that may be quoted. */
  text: string;
  citation: string;
  /** The lines like it, if there are several. */
  count?: number;
  isRoot?: boolean;
}

interface Incident {
  id: string;
  /** A few words for the timeline. */
  title: string;
  headline: string;
  /** What its error means, and its impact. */
  about: string;
  recovery: string;
  ongoing: boolean;
  /** Whether the root's line says so outright. Else it is no proof by itself. */
  stated: boolean;
  next: string;
  /** The servers that it hit. Empty where the logs are of one server. */
  on: string;
  cluster?: string;
  /** Its culprit, if that may be a client. */
  client?: string;
  /** Of its worst episode, which its words tell of. */
  start: number;
  end: number;
  /** Of all its episodes. */
  span: TimeRange;
  /** In order of time: what came before, the root, and each consequence. */
  chain: Link[];
  evidence: Link[];
}

/** As in `summary --json`, with times in ISO 8601. */
interface ErrorRow {
  server: string;
  count: number;
  first: string | null;
  last: string | null;
  text: string;
  where: string;
}

/** All the requests that one client sent to one server, in bins of `Page.rateStep`. */
interface Rates {
  server: number;
  /** Empty for the clients that have no name, or that were too many to name. */
  client: string;
  bins: [start: number, requests: number, errors: number][];
}

interface HeatColumn {
  label: string;
  start: number;
  end: number;
}

type HeatCell = [word: string, status: string, severity: number, incidents: number];

interface HeatMap {
  title: string;
  conclusion: string;
  legend: string;
  columns: HeatColumn[];
  rows: { cluster: string; cells: HeatCell[] }[];
}

interface Page {
  /** Null for one cluster on one day. */
  heatMap: HeatMap | null;
  heading: string;
  /** What was assumed, filtered or left out. */
  notes: string[];
  /** What to say where no incident was found. */
  verdict: { headline: string; notes: string[]; healthy: boolean } | null;
  /** What these logs cannot show, and which would. */
  unseen: string[];
  /** The summary's draft of a postmortem. */
  markdown: string;
  incidents: Incident[];
  findings: Finding[];
  errors: ErrorRow[];
  rates: Rates[];
  rateStep: number;
  /** A server may be listed several times. */
  servers: Server[];
  /** What the page's figures count. */
  caveat: string;
  /** The words for each cause of slowness. Its key names its colour in page.css. */
  spentOn: Record<string, string>;
  start: number;
  end: number;
  zone: string;
  /** Each offset from UTC, with the time at which it comes into force. */
  zoneOffsets: [from: number, offset: number][];
  chunkSize: number;
}

type TimeRange = [from: number, to: number];
