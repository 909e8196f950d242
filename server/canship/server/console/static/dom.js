// DOM construction. A string child always becomes a text node and is never parsed as markup.

/**
 * Hyperscript, imported as `h`: `h("td.number", { title }, "text", [child])`. Attributes are
 * optional.
 */
export function createElement(selector, ...args) {
  return buildElement((tag) => document.createElement(tag), selector, args);
}

export function createSvgElement(selector, ...args) {
  return buildElement(
    (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag),
    selector,
    args,
  );
}

function buildElement(createNode, selector, args) {
  const [tag, ...classes] = selector.split(".");
  const element = createNode(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = args[0]?.constructor === Object ? args.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false && value != null) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...flattenChildren(args));
  return element;
}

/** Drops falsy values, so that `condition && child` is a valid child. */
function flattenChildren(children) {
  return children.flat(Infinity).filter(Boolean);
}

/** Replaces the children of `element`, and keeps keyboard focus at the same control index. */
export function replaceChildren(element, ...children) {
  const getControls = () => [
    ...element.querySelectorAll("a, button, input, select, textarea, summary"),
  ];
  const focusIndex = getControls().indexOf(document.activeElement);
  element.replaceChildren(...flattenChildren(children));
  if (focusIndex >= 0) {
    const newControls = getControls();
    newControls[Math.min(focusIndex, newControls.length - 1)]?.focus({ preventScroll: true });
  }
  return element;
}
