import { createElement as h, replaceChildren } from "../dom.js";
import { createSignalFactory } from "../gateway/api.js";
import { renderErrorState, renderSkeleton } from "./states.js";

/**
 * An element that shows the result of `loadContent(signal)`. Its `refreshContent()` reloads it. The
 * old content remains while loading, and the result of a superseded load is discarded.
 */
export function renderAsyncPanel(loadContent) {
  const element = h("div.panel", renderSkeleton());
  const renewSignal = createSignalFactory();
  element.refreshContent = async () => {
    const signal = renewSignal();
    element.ariaBusy = "true";
    const content = await loadContent(signal).catch((error) =>
      renderErrorState(error, element.refreshContent),
    );
    if (signal.aborted) return;
    element.ariaBusy = "false";
    replaceChildren(element, content);
  };
  element.refreshContent();
  return element;
}

export function renderCard(title, controls, ...content) {
  return h(
    "section.card",
    { "aria-label": title },
    h("header", h("h2", title), h("div.row", controls)),
    content,
  );
}

export function renderPageHeader(title, subtitle, ...controls) {
  return h(
    "div.page-header",
    h("div", h("h1", title), subtitle && h("p.muted", subtitle)),
    h("div.row", controls),
  );
}
