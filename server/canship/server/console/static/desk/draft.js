// One customer's draft order. It is kept in `sessionStorage` with its hold, to survive a reload.

import { isValidQuantity, subtractDecimals, sumDecimals } from "../decimal.js";
import { sendWriteRequest } from "../gateway/api.js";
import { PriceList } from "../gateway/directory.js";
import { getCallerName, isCallAllowed } from "../gateway/overview.js";

const STORAGE_KEY_PREFIX = "canship.order.";
const OWNER_STORAGE_KEY = "canship.draft-owner";

const EMPTY_DRAFT = {
  // Each has `id`, `recommendation_id`, and an OrderLine's fields. `quantity` is raw input text.
  lines: [],
  // Typed or pasted lines that have no SKU yet. See entry-resolver.js.
  entries: [],
  next_id: 1,
  requested_date: "",
  delivery: "DELIVERY_POLICY_PARTIAL",
  split_sites: false,
  region: "",
  source_version: "", // Identifies the lines of the promise that the draft started from.
  unanswered_hold: null, // A Hold request, with its `request_id`, whose outcome is unknown.
  promise_id: "",
};

/** Discards this tab's drafts if they were made with another credential. */
export function discardForeignDrafts() {
  if (sessionStorage.getItem(OWNER_STORAGE_KEY) === getCallerName()) return;
  for (const key of Object.keys(sessionStorage))
    if (key.startsWith(STORAGE_KEY_PREFIX)) sessionStorage.removeItem(key);
  sessionStorage.setItem(OWNER_STORAGE_KEY, getCallerName());
}

/** The lines and terms of a Get reply. A date that all lines share becomes the order's. */
export function buildDraftFields({ order_lines, status: { delivery, split_sites, region } }) {
  const dates = new Set(order_lines.map((line) => line.requested_date));
  const requested_date = dates.size === 1 ? order_lines[0].requested_date : "";
  const lines = order_lines.map((line, index) => ({
    ...line,
    id: `promised-${index}-${line.sku}`,
    requested_date: requested_date ? "" : line.requested_date,
  }));
  return { lines, requested_date, delivery, split_sites, region };
}

/**
 * Dispatches "order" when the lines or delivery terms change, "entries" when only `entries` do,
 * "state" when the hold state changes, "raised" with `{ line, oldQuantity }` when a quantity is
 * added to a line, and "events-recorded" when the gateway has stored the customer's events.
 */
export class OrderDraft extends EventTarget {
  #storageKey;
  #pendingEvents = [];
  #eventWrite = Promise.resolve();

  /** `change` is the id of a promise to amend, and `copy` that of one to hold again. */
  constructor(customerId, { change = "", copy = "" } = {}) {
    super();
    this.customerId = customerId;
    this.amendedPromiseId = change;
    this.prices = new PriceList(customerId);
    this.#storageKey = STORAGE_KEY_PREFIX + JSON.stringify([customerId, change, copy]);
    Object.assign(this, EMPTY_DRAFT, JSON.parse(sessionStorage.getItem(this.#storageKey)));
  }

  get isOpen() {
    return !this.promise_id && !this.unanswered_hold;
  }

  get validLines() {
    return this.lines.filter((line) => isValidQuantity(line.quantity));
  }

  get orderLines() {
    return this.validLines.map(({ id, recommendation_id, ...line }) => line);
  }

  /** The fields common to Check, Hold and Amend requests. */
  get request() {
    const { orderLines, requested_date, delivery, split_sites, region } = this;
    return { lines: orderLines, requested_date, delivery, split_sites, region };
  }

  getRequestedDate(line) {
    return line.requested_date || this.requested_date;
  }

  getLine(id) {
    return this.lines.find((line) => line.id === id);
  }

  hasSku(sku) {
    return this.lines.some((line) => line.sku === sku);
  }

  /** Returns the line to which more of `sku`, in `unit`, would be added. */
  findMergeTarget(sku, unit = "") {
    return this.lines.find(
      (line) =>
        line.sku === sku &&
        isValidQuantity(line.quantity) &&
        (line.unit ?? "") === unit &&
        !(line.site || line.requested_date || line.components?.length),
    );
  }

  /** Starts from the lines and terms of `promise`, unless the draft already did. */
  loadPromise(promise) {
    const source_version = JSON.stringify([promise.order_lines, promise.status.delivery]);
    if (source_version === this.source_version) return;
    this.setState({ ...EMPTY_DRAFT, ...buildDraftFields(promise), source_version });
  }

  /** Each of `additions` raises the quantity of a matching line, or else becomes a new line. */
  addLines(additions, otherFields = {}) {
    if (!this.isOpen) return;
    for (const addition of additions) this.#mergeLine(addition);
    this.updateOrder(otherFields);
  }

  /** Moves `quantity` from the line `id`, which has `lineQuantity`, to `sku`. All are base units. */
  substituteQuantity(id, lineQuantity, sku, quantity) {
    const remainder = subtractDecimals(lineQuantity, quantity);
    const { requested_date } = this.getLine(id);
    this.recordEvent("cart", this.getLine(id).sku, { value: remainder });
    this.lines = this.lines
      .map((line) => (line.id === id ? { ...line, quantity: remainder, unit: "" } : line))
      .filter((line) => line.id !== id || Number(remainder) > 0);
    this.addLines([{ sku, quantity, requested_date }]);
  }

  updateLine(id, fields) {
    const lines = this.lines.map((line) => (line.id === id ? { ...line, ...fields } : line));
    this.updateOrder({ lines });
  }

  removeLine(id) {
    this.recordEvent("cart", this.getLine(id).sku, { value: "0" });
    this.updateOrder({ lines: this.lines.filter((line) => line.id !== id) });
  }

  updateOrder(fields) {
    this.#saveDraft(fields, "order");
  }

  setEntries(entries) {
    this.#saveDraft({ entries }, "entries");
  }

  allocateId() {
    return this.next_id++;
  }

  setState(fields) {
    this.#saveDraft({ unanswered_hold: null, promise_id: "", ...fields }, "state");
  }

  resetDraft() {
    this.setState({ ...EMPTY_DRAFT, next_id: this.next_id });
  }

  /** Calls `listener` immediately, and on each event in the space-separated `eventTypes`. */
  addChangeListener(eventTypes, listener) {
    for (const eventType of eventTypes.split(" ")) this.addEventListener(eventType, listener);
    listener();
  }

  /**
   * Batches pending events into one RecordEvents call. A failure is logged and does not block the
   * order.
   */
  recordEvent(kind, sku, fields = {}) {
    if (!isCallAllowed("RecordEvents")) return;
    if (this.#pendingEvents.push({ customer_id: this.customerId, sku, kind, ...fields }) > 1)
      return;
    this.#eventWrite = this.#eventWrite
      .then(() =>
        sendWriteRequest("Ingest/RecordEvents", { events: this.#pendingEvents.splice(0) }),
      )
      .then(() => this.dispatchEvent(new Event("events-recorded")), console.warn);
  }

  #mergeLine(addition) {
    const { sku, unit, quantity, requested_date, recommendation_id } = addition;
    const isValid = isValidQuantity(quantity);
    const target = isValid && !requested_date && this.findMergeTarget(sku, unit);
    const line = target
      ? { ...target, quantity: sumDecimals(target.quantity, quantity) }
      : { ...addition, id: this.allocateId() };
    this.lines = target
      ? this.lines.map((other) => (other === target ? line : other))
      : [...this.lines, line];
    if (isValid) this.recordEvent("cart", sku, { value: line.quantity, recommendation_id });
    if (!target) return;
    const detail = { line, oldQuantity: target.quantity };
    this.dispatchEvent(new CustomEvent("raised", { detail }));
  }

  #saveDraft(fields, eventType) {
    Object.assign(this, fields);
    sessionStorage.setItem(
      this.#storageKey,
      JSON.stringify(
        Object.fromEntries(Object.keys(EMPTY_DRAFT).map((name) => [name, this[name]])),
      ),
    );
    this.dispatchEvent(new Event(eventType));
  }
}
