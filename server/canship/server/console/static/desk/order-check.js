// Keeps the Check reply for a draft current, and finds the lines whose answer has changed.

import { callGateway, createSignalFactory } from "../gateway/api.js";
import { loadNames } from "../gateway/directory.js";
import { buildAcceptedLines } from "../promises/line-promise.js";

const TYPING_DEBOUNCE_MS = 50;

/**
 * Dispatches "change" when it starts or ends a check. `reply` and `error` are those of the draft as
 * it is now: both are null while a check is pending.
 */
export class OrderCheck extends EventTarget {
  reply = null;
  error = null;
  sites = [];
  #draft;
  #renewSignal = createSignalFactory();
  #hasSites = false;
  #states = new Map(); // By line id: `{ requestKey, answer, previousAnswer, errorMessage }`.
  #startedAt = -Infinity;

  constructor(draft) {
    super();
    this.#draft = draft;
  }

  get isPending() {
    return !this.reply && !this.error;
  }

  getLineState(id) {
    return this.#states.get(id) ?? {};
  }

  cancelCheck() {
    this.#renewSignal();
  }

  async checkOrder() {
    const signal = this.#renewSignal();
    [this.reply, this.error] = [null, null];
    this.dispatchEvent(new Event("change"));
    // An isolated change is checked at once, and a burst of keys after its last one.
    const isBurst = performance.now() - this.#startedAt < 4 * TYPING_DEBOUNCE_MS;
    this.#startedAt = performance.now();
    if (isBurst) await new Promise((resolve) => setTimeout(resolve, TYPING_DEBOUNCE_MS));
    if (signal.aborted) return;
    const { request, validLines } = this.#draft;
    const result = await this.#fetchReply(request, signal).catch((error) => error);
    if (signal.aborted) return;
    if (result instanceof Error) this.#storeError(result, validLines);
    else this.#storeReply(result, request, validLines);
    this.dispatchEvent(new Event("change"));
  }

  async #fetchReply(request, signal) {
    const { customerId, amendedPromiseId, prices, lines } = this.#draft;
    const ids = { customer_id: customerId, amended_promise_id: amendedPromiseId };
    const results = await Promise.allSettled([
      request.lines.length
        ? callGateway("Promise/Check", { ...request, ...ids }, signal)
        : { lines: [] },
      prices.loadEntries(
        lines.map((line) => line.sku),
        signal,
      ),
      this.#loadSites(signal),
    ]);
    // The units and sites must be loaded even if the check fails, so that a line can be corrected.
    for (const { status, reason } of results) if (status === "rejected") throw reason;
    const reply = results[0].value;
    await loadNames(
      reply.lines.map((line) => line.substitutes),
      signal,
    );
    return reply;
  }

  async #loadSites(signal) {
    const [line] = this.#draft.lines;
    if (this.#hasSites || !line) return;
    const request = { sku: line.sku, days: 1 };
    const { sites } = await callGateway("Promise/GetAvailability", request, signal);
    [this.sites, this.#hasSites] = [sites.map(({ site }) => site), true];
  }

  #storeReply(reply, { lines, ...terms }, draftLines) {
    const serializeSchedule = (answer) => JSON.stringify(buildAcceptedLines([answer]));
    const entries = draftLines.map(({ id }, index) => {
      const [old, answer] = [this.getLineState(id), reply.lines[index]];
      const requestKey = JSON.stringify([lines[index], terms]);
      const hasChanged =
        old.requestKey === requestKey &&
        serializeSchedule(old.answer) !== serializeSchedule(answer);
      return [id, { requestKey, answer, previousAnswer: hasChanged ? old.answer : null }];
    });
    [this.reply, this.#states] = [reply, new Map(entries)];
  }

  /** The gateway numbers only the lines that were sent, so its number is mapped to a line id. */
  #storeError(error, draftLines) {
    const [, number, message] = error.message.match(/^Line (\d+): (.*)/) ?? [];
    const errorMessage = message?.replace(/^./, (letter) => letter.toUpperCase());
    this.#states = new Map(number ? [[draftLines[number - 1].id, { errorMessage }]] : []);
    this.error = Object.assign(error, { isLineError: Boolean(number) });
  }
}
