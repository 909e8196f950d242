import { createElement as h } from "../dom.js";
import { renderItemLabel } from "../widgets/labels.js";
import { renderTable } from "../widgets/table.js";
import { renderLinePromise } from "./line-promise.js";

/** Two answers for the same lines, side by side under `titles`. */
export function renderLineChanges(oldLines, newLines, titles) {
  const columns = [
    { title: "Item", renderCell: ([line]) => renderItemLabel(line.sku) },
    ...titles.map((title, index) => ({
      title,
      renderCell: (pair) => h("div.line-promise", renderLinePromise(pair[index])),
    })),
  ];
  return renderTable(
    columns,
    oldLines.map((line, index) => [line, newLines[index]]),
  );
}
