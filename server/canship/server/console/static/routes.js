// Hash routing. A page's URL is `#/NAME?PARAMETERS`, so that it can be bookmarked and shared.

export function buildHref(page, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return `#/${page}${query.size ? `?${query}` : ""}`;
}

export function navigateToPage(page, parameters) {
  location.hash = buildHref(page, parameters);
}

/** Changes the current history entry's URL, without rendering the page again. */
export function replaceParameters(parameters) {
  history.replaceState(history.state, "", buildHref(getCurrentRoute().page, parameters));
}

export function getCurrentRoute() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { page: page || "desk", parameters: Object.fromEntries(new URLSearchParams(query)) };
}
