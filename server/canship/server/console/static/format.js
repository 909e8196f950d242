// Formatting of numbers, dates and durations.

import { getGatewayTime } from "./gateway/overview.js";

// The locale is fixed, because quantity inputs require a decimal point.
const DECIMAL_FORMAT = new Intl.NumberFormat("en", { maximumFractionDigits: 20 });
const COMPACT_FORMAT = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumFractionDigits: 2,
});
const MONEY_FORMAT = new Intl.NumberFormat("en", {
  minimumFractionDigits: 2,
  maximumFractionDigits: 2,
});
const PRICE_FORMAT = new Intl.NumberFormat("en", {
  minimumFractionDigits: 2,
  maximumFractionDigits: 6,
});
const PERCENT_FORMAT = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });
const TIMESTAMP_FORMAT = new Intl.DateTimeFormat("en-GB", {
  dateStyle: "medium",
  timeStyle: "short",
});

/** If `value` is a decimal string, every digit is preserved. */
export const formatQuantity = (value) => DECIMAL_FORMAT.format(value);
export const formatCompactNumber = (value) => COMPACT_FORMAT.format(value);
export const formatMoney = (value) => MONEY_FORMAT.format(value);
export const formatPrice = (value) => PRICE_FORMAT.format(value);
export const formatWholeNumber = (value) => DECIMAL_FORMAT.format(Math.round(value));
export const formatPercent = (ratio) => PERCENT_FORMAT.format(ratio);
export const formatProbability = (ratio) =>
  ratio < 0.005 ? "<1%" : `${Math.min(99, Math.round(100 * ratio))}%`;
export const formatTimestamp = (text) => TIMESTAMP_FORMAT.format(new Date(text));
export const formatCount = (number, noun) =>
  `${formatQuantity(number)} ${noun}${number === 1 ? "" : "s"}`;
export const joinParts = (...parts) => parts.filter(Boolean).join(" · ");

const dateFormats = new Map(); // Constructing a format takes 50 times as long as using it.

/** Formats `text` (YYYY-MM-DD) in UTC, so that the browser's time zone cannot shift the date. */
export function formatDateParts(text, parts) {
  const key = JSON.stringify(parts);
  if (!dateFormats.has(key))
    dateFormats.set(key, new Intl.DateTimeFormat("en-GB", { ...parts, timeZone: "UTC" }));
  return dateFormats.get(key).format(new Date(text));
}

export function formatDate(text) {
  const isCurrentYear =
    new Date(text).getUTCFullYear() === new Date(getGatewayTime()).getUTCFullYear();
  const extraOptions = isCurrentYear ? { weekday: "short" } : { year: "numeric" };
  return formatDateParts(text, { day: "numeric", month: "short", ...extraOptions }).replace(
    ",",
    "",
  );
}

export function formatDuration(seconds) {
  if (seconds < 60) return "under a minute";
  if (seconds < 3600) return formatCount(Math.floor(seconds / 60), "minute");
  if (seconds < 48 * 3600) return formatCount(Math.floor(seconds / 3600), "hour");
  return formatCount(Math.floor(seconds / 86400), "day");
}

export function formatRemainingTime(seconds) {
  if (seconds >= 3 * 3600) return formatDuration(seconds);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}
