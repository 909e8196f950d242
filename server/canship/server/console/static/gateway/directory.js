// Caches of items and customers by id. Entries are loaded on demand.

import { callGateway } from "./api.js";

const PAGE_SIZE = 1000;

class Directory {
  #entries = new Map();

  /** Every request also has `commonFields`. */
  constructor(method, listField, idField, commonFields = {}) {
    Object.assign(this, { method, listField, idField, commonFields });
  }

  /** If `id` is not loaded or does not exist, returns an entry with an empty name. */
  getEntry(id) {
    return this.#entries.get(id) ?? { [this.idField]: id, name: "" };
  }

  hasEntry(id) {
    return this.#entries.has(id);
  }

  getName(id) {
    return this.getEntry(id).name || id;
  }

  async loadEntries(ids, signal) {
    const missingIds = [...new Set(ids)].filter((id) => id && !this.hasEntry(id));
    for (let start = 0; start < missingIds.length; start += PAGE_SIZE) {
      const batchIds = missingIds.slice(start, start + PAGE_SIZE);
      await this.searchEntries({ [`${this.idField}s`]: batchIds, page_size: PAGE_SIZE }, signal);
    }
  }

  async searchEntries(request, signal) {
    const reply = await callGateway(this.method, { ...this.commonFields, ...request }, signal);
    const ids = reply[this.listField].map((entry) => {
      this.putEntry(entry);
      return entry[this.idField];
    });
    return { ids, nextPageToken: reply.next_page_token };
  }

  putEntry(entry) {
    this.#entries.set(entry[this.idField], entry);
  }
}

/** Items with the prices of one customer. It also fills `itemDirectory`. */
export class PriceList extends Directory {
  constructor(customer_id) {
    super("Directory/ListItems", "items", "sku", { customer_id });
  }

  putEntry(entry) {
    super.putEntry(entry);
    itemDirectory.putEntry(entry);
  }
}

export const itemDirectory = new Directory("Directory/ListItems", "items", "sku");
export const customerDirectory = new Directory(
  "Directory/ListCustomers",
  "customers",
  "customer_id",
);

/** Calls `method`, and loads the entry of every `sku` and `customer_id` nested in the reply. */
export async function callAndLoadNames(method, request, signal) {
  return loadNames(await callGateway(method, request, signal), signal);
}

export async function loadNames(reply, signal) {
  const idsByField = { sku: [], customer_id: [] };
  JSON.stringify(reply, (key, value) => {
    if (Object.hasOwn(idsByField, key)) idsByField[key].push(value);
    return value;
  });
  await Promise.all([
    itemDirectory.loadEntries(idsByField.sku, signal),
    customerDirectory.loadEntries(idsByField.customer_id, signal),
  ]);
  return reply;
}
