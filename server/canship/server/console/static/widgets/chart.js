// Shared chart primitives.

import { createElement as h, replaceChildren } from "../dom.js";

/** Calls `drawChart(width)` whenever the element's width changes, so that text is never scaled. */
export function renderResponsiveChart(drawChart) {
  const element = h("div.chart");
  let drawnWidth = 0;
  const redrawChart = () => {
    const width = element.clientWidth;
    if (width && width !== drawnWidth) replaceChildren(element, drawChart((drawnWidth = width)));
  };
  // Defer the redraw: it changes the height, which a ResizeObserver callback must not do.
  new ResizeObserver(() => requestAnimationFrame(redrawChart)).observe(element);
  return element;
}

/** Tick values that cover `values` and zero, in approximately `stepCount` steps. */
export function computeTicks(values, stepCount) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  if (low === high) return [0, 1];
  const minStep = Math.max((high - low) / stepCount, values.every(Number.isInteger) ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= minStep);
  const firstIndex = Math.floor(low / step);
  return Array.from(
    { length: Math.ceil(high / step) - firstIndex + 1 },
    (_, index) => (firstIndex + index) * step,
  );
}

export function createLinearScale([low, high], [from, to]) {
  return (value) => from + ((value - low) / (high - low)) * (to - from);
}

export function renderLegendEntry(className, ...content) {
  return h("span.legend-entry", h(`i.swatch.${className}`), content);
}
