// Exact arithmetic on the API's decimal strings, which have at most 9 decimal places.

const DECIMAL_PLACES = 9;
const SCALE = 10n ** BigInt(DECIMAL_PLACES);

export const isValidQuantity = (text) => /^\d+(\.\d{1,9})?$/.test(text) && Number(text) > 0;

function parseDecimal(text) {
  const [whole, fraction = ""] = text.split(".");
  return BigInt(whole + fraction.padEnd(DECIMAL_PLACES, "0").slice(0, DECIMAL_PLACES));
}

function formatDecimal(value) {
  const fraction = String(value % SCALE).padStart(DECIMAL_PLACES, "0");
  return `${value / SCALE}.${fraction}`.replace(/\.?0*$/, "");
}

export function sumDecimals(...values) {
  return formatDecimal(values.reduce((sum, value) => sum + parseDecimal(value), 0n));
}

/** `minuend` must not be less than `subtrahend`. */
export function subtractDecimals(minuend, subtrahend) {
  return formatDecimal(parseDecimal(minuend) - parseDecimal(subtrahend));
}
