// The inputs for new lines, and the entries that did not become lines.

import { createElement as h, replaceChildren } from "../dom.js";
import { formatCount, formatQuantity } from "../format.js";
import { itemDirectory } from "../gateway/directory.js";
import { openDialog } from "../widgets/dialog.js";
import { renderItemSearch } from "../widgets/search-box.js";
import { EntryResolver } from "./entry-resolver.js";
import { parsePastedLines } from "./pasted-lines.js";

/** No key handler waits for the gateway, so input that is typed ahead is never lost. */
export function renderEntryRow(draft, signal) {
  const resolver = new EntryResolver(draft, signal);
  const selectItem = (sku) => {
    draft.recordEvent("search", sku);
    itemInput.value = sku;
    quantityInput.focus();
  };
  const searchBox = renderItemSearch("Add an item by SKU or name", selectItem, {
    class: "main-search",
    onSubmit: () => quantityInput.focus(),
    onpaste: (event) => {
      const text = event.clipboardData.getData("text/plain");
      if (!/[\t\n]/.test(text.trim())) return;
      event.preventDefault();
      resolver.addEntries(parsePastedLines(text));
    },
  });
  const itemInput = searchBox.querySelector("input");
  const quantityInput = h("input.quantity", {
    inputmode: "decimal",
    maxlength: 200,
    placeholder: "Quantity",
    "aria-label": "Quantity to add",
    autocomplete: "off",
    onkeydown: ({ key, isComposing }) => key === "Enter" && !isComposing && submitEntry(),
  });

  /** Returns whether there was any input. */
  function submitEntry() {
    const [text, quantityText] = [itemInput.value.trim(), quantityInput.value.trim()];
    // A scanner that sends no quantities types every second SKU into the quantity input.
    const isNextSku = /\p{L}/u.test(quantityText);
    if (text) {
      resolver.addEntries([{ text, quantity: (!isNextSku && quantityText) || undefined }]);
      [itemInput.value, quantityInput.value] = [isNextSku ? quantityText : "", ""];
    }
    (text && isNextSku ? quantityInput : itemInput).focus();
    return Boolean(text);
  }

  const statusElement = h("p.entry-status", { role: "status" });
  draft.addEventListener("raised", ({ detail: { line, oldQuantity } }) => {
    const [from, to] = [oldQuantity, line.quantity].map(formatQuantity);
    const lineNumber = draft.lines.indexOf(line) + 1;
    statusElement.textContent = `${line.sku} was on line ${lineNumber}: raised from ${from} to ${to}.`;
  });
  itemInput.addEventListener("input", () => statusElement.replaceChildren());
  draft.addEventListener("state", () => statusElement.replaceChildren());
  const problemList = h("div.stack");
  draft.addChangeListener("entries order state", () =>
    replaceChildren(problemList, renderProblems(draft, resolver)),
  );

  const element = h(
    "div.entry",
    h(
      "div.entry-row",
      searchBox,
      quantityInput,
      h("button", { onclick: submitEntry }, "Add line"),
      h("button.borderless", { onclick: () => openPasteDialog(resolver) }, "Paste lines"),
    ),
    statusElement,
    problemList,
  );
  return Object.assign(element, { submitEntry, focusInput: () => itemInput.focus() });
}

function openPasteDialog(resolver) {
  const input = h("textarea", { rows: 10, autofocus: true, spellcheck: "false" });
  const addLines = () => {
    resolver.addEntries(parsePastedLines(input.value));
    dialog.close();
  };
  const dialog = openDialog(
    "Paste lines",
    "Copy the columns from a spreadsheet: SKU, quantity and, if you like, unit.",
    h("label.field", "Lines", input),
    h("div.row.end", h("button.primary", { onclick: addLines }, "Add lines")),
  );
  dialog.classList.add("narrow");
}

function renderProblems(draft, resolver) {
  const entries = draft.entries.filter((entry) => entry.problem);
  if (!entries.length) return null;
  const removeEntries = (removed) => {
    document.querySelector("input.main-search").focus();
    resolver.removeEntries(removed.map((entry) => entry.id));
  };
  const renderEntry = (entry) => {
    const { id, text, quantity, problem, candidates = [], canRetry } = entry;
    const renderRetryButton = (label, fields) =>
      h("button.add", { onclick: () => resolver.retryEntry(id, fields) }, label);
    return h(
      "li.row",
      h("span.grow", h("b", text), quantity && ` × ${quantity}`, ": ", problem),
      candidates.map((sku) =>
        renderRetryButton(`${itemDirectory.getName(sku)} (${sku})`, { text: sku }),
      ),
      canRetry && renderRetryButton("Try again"),
      h(
        "button.borderless.icon",
        { "aria-label": `Discard ${text}`, onclick: () => removeEntries([entry]) },
        "×",
      ),
    );
  };
  return h(
    "div.notice.warning.problems",
    { role: "alert" },
    h(
      "div.row.space-between",
      h("strong", `${formatCount(entries.length, "line")} not added`),
      h("button", { onclick: () => removeEntries(entries) }, "Discard all"),
    ),
    h("ul", entries.map(renderEntry)),
  );
}
