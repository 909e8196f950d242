// Turns typed and pasted entries into order lines, in the order of their input.
//
// An entry is `{ id, text, quantity, unit }`. One that names no single item stays in the draft with
// a `problem` and the SKUs that it could mean, and the order cannot be held until it is settled.

const BATCH_SIZE = 500;
const MAX_CANDIDATES = 4;
const MAX_TEXT_LENGTH = 200;

export class EntryResolver {
  #draft;
  #signal;
  #isResolving = false;

  constructor(draft, signal) {
    [this.#draft, this.#signal] = [draft, signal];
    this.#resolveEntries();
  }

  /** If an entry has `isSku`, its text is not searched for in the names of items. */
  addEntries(entries) {
    const draft = this.#draft;
    const added = entries.map((entry) => ({
      ...entry,
      text: entry.text.slice(0, MAX_TEXT_LENGTH),
      id: draft.allocateId(),
    }));
    draft.setEntries([...draft.entries, ...added]);
    this.#resolveEntries();
  }

  /** Replaces `fields` of the entry `id`, and resolves it again. */
  retryEntry(id, fields) {
    this.#updateEntries(new Map([[id, { problem: "", candidates: [], ...fields }]]));
    this.#resolveEntries();
  }

  removeEntries(ids) {
    this.#draft.setEntries(this.#draft.entries.filter((entry) => !ids.includes(entry.id)));
  }

  #updateEntries(fieldsById) {
    const draft = this.#draft;
    draft.setEntries(draft.entries.map((entry) => ({ ...entry, ...fieldsById.get(entry.id) })));
  }

  async #resolveEntries() {
    if (this.#isResolving) return;
    this.#isResolving = true;
    const draft = this.#draft;
    let batch;
    while ((batch = draft.entries.filter((each) => !each.problem).slice(0, BATCH_SIZE)).length) {
      const results = await this.#findItems(batch).catch((error) =>
        batch.map(() => ({ problem: error.message, canRetry: true })),
      );
      if (this.#signal.aborted) return;
      const resultsById = new Map(batch.map((entry, index) => [entry.id, results[index]]));
      const isResolved = (entry) => resultsById.get(entry.id)?.sku;
      this.#updateEntries(resultsById);
      const lines = draft.entries.filter(isResolved).map((entry) => this.#buildLine(entry));
      if (!lines.length) continue;
      draft.addLines(lines, { entries: draft.entries.filter((entry) => !isResolved(entry)) });
    }
    this.#isResolving = false;
  }

  /** Returns, for each of `entries`, `{ sku }` or `{ problem, candidates }`. */
  async #findItems(entries) {
    const { prices } = this.#draft;
    const skus = [...new Set(entries.map((entry) => entry.text))];
    const unloadedSkus = skus.filter((sku) => !prices.hasEntry(sku));
    const request = { skus: unloadedSkus, ignore_case: true, page_size: 2 * BATCH_SIZE };
    const found = unloadedSkus.length ? await prices.searchEntries(request, this.#signal) : null;
    const skusByLowercase = Map.groupBy(found?.ids ?? [], (sku) => sku.toLowerCase());
    return Promise.all(
      entries.map(async ({ text, isSku }) => {
        if (prices.hasEntry(text)) return { sku: text };
        const equalSkus = skusByLowercase.get(text.toLowerCase());
        const candidates = equalSkus ?? (isSku ? [] : await this.#searchItems(text));
        // Nobody has seen the matches, so a partial one is offered and never taken.
        const isEqualName = (sku) => prices.getName(sku).toLowerCase() === text.toLowerCase();
        const matches = equalSkus ?? candidates.filter(isEqualName);
        if (matches.length === 1) return { sku: matches[0] };
        const problem = candidates.length ? "Which item is it?" : "There is no such item.";
        return { problem, candidates, canRetry: false };
      }),
    );
  }

  async #searchItems(query) {
    const request = { query, page_size: MAX_CANDIDATES };
    return (await this.#draft.prices.searchEntries(request, this.#signal)).ids;
  }

  #buildLine({ sku, quantity, unit = "" }) {
    const item = this.#draft.prices.getEntry(sku);
    const isSameUnit = (name) => name.toLowerCase() === unit.toLowerCase();
    const otherUnit = item.units.map((each) => each.unit).find(isSameUnit) ?? unit;
    return {
      sku,
      quantity: quantity ?? (item.pack_size || "1"),
      unit: isSameUnit(item.unit) ? "" : otherUnit,
    };
  }
}
