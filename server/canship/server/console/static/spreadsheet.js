// Writes Excel workbooks. Unlike in CSV, each cell has a type, so a spreadsheet never reads an id
// such as 00123 or =A1 as a number or a formula.

import { createElement as h } from "./dom.js";

const SCHEMAS = "http://schemas.openxmlformats.org";
const RELATIONSHIPS = `${SCHEMAS}/officeDocument/2006/relationships`;
const SPREADSHEET = `${SCHEMAS}/spreadsheetml/2006/main`;
const MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml";
const EXCEL_EPOCH_MS = Date.parse("1899-12-30");

const formatRelationships = (...targets) =>
  `<Relationships xmlns="${SCHEMAS}/package/2006/relationships">${targets
    .map(
      ([type, target], index) =>
        `<Relationship Id="r${index}" Type="${RELATIONSHIPS}/${type}" Target="${target}"/>`,
    )
    .join("")}</Relationships>`;

const FIXED_PARTS = {
  "[Content_Types].xml": `<Types xmlns="${SCHEMAS}/package/2006/content-types">
    <Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
    <Override PartName="/xl/workbook.xml" ContentType="${MEDIA_TYPE}.sheet.main+xml"/>
    <Override PartName="/xl/styles.xml" ContentType="${MEDIA_TYPE}.styles+xml"/>
    <Override PartName="/xl/worksheets/sheet1.xml" ContentType="${MEDIA_TYPE}.worksheet+xml"/></Types>`,
  "_rels/.rels": formatRelationships(["officeDocument", "xl/workbook.xml"]),
  "xl/_rels/workbook.xml.rels": formatRelationships(
    ["worksheet", "worksheets/sheet1.xml"],
    ["styles", "styles.xml"],
  ),
  "xl/workbook.xml": `<workbook xmlns="${SPREADSHEET}" xmlns:r="${RELATIONSHIPS}">
    <sheets><sheet name="canship" sheetId="1" r:id="r0"/></sheets></workbook>`,
  // Style 1 is the built-in date format.
  "xl/styles.xml": `<styleSheet xmlns="${SPREADSHEET}">
    <fonts count="1"><font/></fonts><fills count="1"><fill><patternFill/></fill></fills>
    <borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>
    <cellXfs count="2"><xf/><xf numFmtId="14" applyNumberFormat="1"/></cellXfs></styleSheet>`,
};

/** Each element of `columns` is `[title, getValue(row), type]`: "number", "date" or else text. */
export function downloadSpreadsheet(name, columns, rows) {
  const formatRow = (cells, index) =>
    `<row r="${index + 1}">${cells
      .map(([value, type], column) =>
        formatCell(`${String.fromCharCode(65 + column)}${index + 1}`, value, type),
      )
      .join("")}</row>`;
  const sheetRows = [
    columns.map(([title]) => [title]),
    ...rows.map((row) => columns.map(([, getValue, type]) => [getValue(row), type])),
  ];
  const sheet = `<worksheet xmlns="${SPREADSHEET}">
    <cols><col min="1" max="${columns.length}" width="18" customWidth="1"/></cols>
    <sheetData>${sheetRows.map(formatRow).join("")}</sheetData></worksheet>`;
  const parts = buildZipParts({ ...FIXED_PARTS, "xl/worksheets/sheet1.xml": sheet });
  const href = URL.createObjectURL(new Blob(parts, { type: `${MEDIA_TYPE}.sheet` }));
  h("a", { href, download: `${name}.xlsx` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function formatCell(address, value, type) {
  if (value === "" || value == null) return "";
  if (type === "number") return `<c r="${address}"><v>${value}</v></c>`;
  if (type === "date")
    return `<c r="${address}" s="1"><v>${(Date.parse(value) - EXCEL_EPOCH_MS) / 86_400_000}</v></c>`;
  const text = value
    .replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`)
    .replace(/[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g, " "); // XML cannot represent these.
  return `<c r="${address}" t="inlineStr"><is><t xml:space="preserve">${text}</t></is></c>`;
}

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

const computeCrc32 = (bytes) =>
  ~bytes.reduce((crc, byte) => CRC_TABLE[(crc ^ byte) & 0xff] ^ (crc >>> 8), -1);

/** Returns the byte arrays of an uncompressed ZIP archive of `textsByPath`. */
function buildZipParts(textsByPath) {
  const encodeUint16 = (value) => [value & 0xff, (value >>> 8) & 0xff];
  const encodeUint32 = (value) => [...encodeUint16(value), ...encodeUint16(value >>> 16)];
  const [parts, directory] = [[], []];
  let offset = 0;
  for (const [path, text] of Object.entries(textsByPath)) {
    const [name, content] = [path, text].map((value) => new TextEncoder().encode(value));
    const entryFields = [
      ...[20, 0, 0, 0, 0x21].flatMap(encodeUint16), // Version, flags, method, time and date.
      ...[computeCrc32(content), content.length, content.length].flatMap(encodeUint32),
      ...[name.length, 0].flatMap(encodeUint16),
    ];
    const header = Uint8Array.from([...encodeUint32(0x04034b50), ...entryFields, ...name]);
    parts.push(header, content);
    directory.push(...encodeUint32(0x02014b50), ...encodeUint16(20), ...entryFields);
    directory.push(...Array(10).fill(0), ...encodeUint32(offset), ...name);
    offset += header.length + content.length;
  }
  const entryCount = parts.length / 2;
  const endRecord = [
    ...encodeUint32(0x06054b50),
    ...[0, 0, entryCount, entryCount].flatMap(encodeUint16),
    ...[directory.length, offset].flatMap(encodeUint32),
    ...encodeUint16(0),
  ];
  return [...parts, Uint8Array.from([...directory, ...endRecord])];
}
