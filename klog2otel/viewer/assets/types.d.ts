// The data that the Python modules beside this folder write into the page.
// Times are milliseconds since the epoch, and lengths are milliseconds.

/** One component on one machine. Both names are empty for the control plane as a whole. */
interface Server {
  service: string;
  server: string;
}

/** Something that the timeline draws and that can be selected. */
interface Item extends Server {
  id: string;
  kind: "request" | "datastore" | "stall" | "startup" | "boot" | "incident" | "mark";
  name: string;
  start: number;
  length: number;
  failed: boolean;
  /** The trace that it is a part of. Selecting it opens that trace. */
  partOf?: string;
  client?: string;
  path?: string;
  status?: number;
  /** Its time by cause. The keys are those of `Page.causes`. */
  split?: Record<string, number>;
  /** The ids of the requests that a stall or an incident held. */
  holds?: string[];
  /** Its position among the items, which locates its details. Set when the page loads. */
  place: number;
}

interface LogLine {
  file: string;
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
  service: string;
  attributes: [string, string][];
  /** Its client or its server, where the name alone would not tell it from its neighbours. */
  who?: string;
  colour?: string;
  inferred?: boolean;
  /** Whether the time that none of its children covers is unaccounted for. */
  hasGaps?: boolean;
  error?: string;
  lines?: LogLine[];
  links?: string[];
}

/** What a selection unpacks. */
interface Details {
  spans: Span[];
  lines: LogLine[];
  /** Shown beside the title, as label and value. */
  facts: [string, string][];
  citation: string;
  error?: string;
  incomplete?: boolean;
}

interface Finding {
  kind: string;
  text: string;
  next: string;
  citation: string;
  start: number;
  end: number;
  /** The item to select. */
  id: string | null;
}

/** One link of an incident's chain. */
interface ChainLink {
  title: string;
  notes: string[];
  lines: LogLine[];
}

interface Incident {
  id: string;
  headline: string;
  next: string;
  stated: boolean;
  start: number;
  end: number;
  cause: ChainLink;
  requests: ChainLink;
  consequences: ChainLink;
}

interface RepeatedError extends Server {
  count: number;
  first: number;
  last: number;
  example: LogLine;
}

/** Every request that one server's audit log holds, counted by client in bins of `step`. */
interface Traffic extends Server {
  step: number;
  clients: { name: string; bins: [start: number, requests: number, errors: number][] }[];
}

interface Page {
  heading: string;
  /** What was assumed, filtered or left out. */
  notes: string[];
  /** What to say where nothing went wrong, or nothing could be read. */
  verdict: { headline: string; notes: string[] } | null;
  incidents: Incident[];
  findings: Finding[];
  errors: RepeatedError[];
  traffic: Traffic[];
  servers: Server[];
  caveat: string;
  /** The label of each cause of slowness. Its key names its colour in page.css. */
  causes: Record<string, string>;
  start: number | null;
  end: number | null;
  zone: string;
  /** Each offset from UTC, with the time at which it comes into force. */
  zoneOffsets: [from: number, offset: number][];
  /** The address of a Jaeger. */
  ui: string | null;
  chunkSize: number;
}

type TimeRange = [from: number, to: number];
