// Parses order lines that were copied from a spreadsheet.

const QUANTITY_HEADER = /^(qty|quantity|amount|units)\b/i;
const SKU_HEADER = /^(sku|item|part|article|product|material)\b/i;
const UNIT_HEADER = /^(unit|uom|u\/m)$/i;

/**
 * Returns an entry for each row. The columns are SKU, quantity and unit, unless a header row names
 * them. A quantity is not interpreted: an ambiguous one, such as 1,200, becomes an invalid line.
 */
export function parsePastedLines(text) {
  const separator = ["\t", ";", ","].find((each) => text.includes(each)) ?? / +(?=\S+\s*$)/;
  const rows = text
    .split(/\r\n?|\n/)
    .map((row) => row.split(separator).map((cell) => cell.trim().replace(/^"(.*)"$/, "$1")))
    .filter((cells) => cells.some(Boolean));
  const findColumn = (pattern) => rows[0]?.findIndex((cell) => pattern.test(cell));
  const hasHeader = findColumn(QUANTITY_HEADER) > 0;
  const [skuColumn, quantityColumn, unitColumn] = hasHeader
    ? [Math.max(0, findColumn(SKU_HEADER)), findColumn(QUANTITY_HEADER), findColumn(UNIT_HEADER)]
    : [0, 1, 2];
  return rows.slice(hasHeader ? 1 : 0).map((cells) => ({
    text: cells[skuColumn] || cells.join(" ").trim(),
    quantity: cells[quantityColumn] ?? "",
    unit: cells[unitColumn] ?? "",
    isSku: true,
  }));
}
