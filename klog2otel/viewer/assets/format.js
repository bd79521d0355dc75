// Times, lengths and names as text.

import { page } from "page/data.js";

export const DAY = 86_400_000;

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @param {number} time */
function zoneOffset(time) {
  return (page.zoneOffsets.findLast(([from]) => from <= time) ?? page.zoneOffsets[0])[1];
}

/**
 * `2026-04-16 16:54:24.232`, in the log's zone.
 * @param {number} time
 */
export function stamp(time) {
  return new Date(Math.floor(time) + zoneOffset(time)).toISOString().slice(0, 23).replace("T", " ");
}

/** @param {string | null} iso A time of the summary. 0 where the logs tell none. */
export const timeOf = (iso) => (iso ? Date.parse(iso) : 0);

/** @param {number} time */
export const dateOf = (time) => stamp(time).slice(0, 10);

export const coversSeveralDays = dateOf(page.start) !== dateOf(page.end);

/**
 * The time of day, after the month and day if the page covers several days.
 * @param {number} time
 */
export function clockText(time, { milliseconds = false } = {}) {
  return stamp(time).slice(coversSeveralDays ? 5 : 11, milliseconds ? 23 : 19);
}

/** @param {TimeRange} range */
export function rangeText([from, to]) {
  const until = stamp(to).slice(dateOf(from) === dateOf(to) ? 11 : 0, 19);
  return `${stamp(from).slice(0, 19)} to ${until}`;
}

/** @param {number} ms */
export function lengthText(ms) {
  if (ms >= 7_200_000) return `${(ms / 3_600_000).toFixed(1)} h`;
  if (ms >= 120_000) return `${(ms / 60_000).toFixed(1)} min`;
  return ms >= 1000 ? `${(ms / 1000).toFixed(2)} s` : `${Math.floor(ms)} ms`;
}

/** @param {number} number */
export const numberText = (number) => number.toLocaleString("en");

/** @param {...(string | false | undefined)} parts */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {Item} item */
export function statusText({ failed, status }) {
  return failed ? `✕ ${status && status >= 400 ? status : "failed"}` : String(status ?? "");
}

/** Orders names as people do, with `cp-2` before `cp-10`. */
export const compareNames = new Intl.Collator("en", { numeric: true }).compare;
