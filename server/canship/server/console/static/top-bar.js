import { createElement as h } from "./dom.js";
import { formatTimestamp } from "./format.js";
import { tokenStorage } from "./gateway/api.js";
import { getCallerName, getGatewayTime, isCallAllowed, isClockPinned } from "./gateway/overview.js";
import { buildHref } from "./routes.js";
import { signOut } from "./sign-in.js";
import { renderBadge } from "./widgets/labels.js";

const THEME_STORAGE_KEY = "canship.theme";
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME_STORAGE_KEY) ?? "";

function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const selectedTheme = (root.dataset.theme || systemTheme) === "dark" ? "light" : "dark";
  // Selecting the system theme clears the override.
  root.dataset.theme = selectedTheme === systemTheme ? "" : selectedTheme;
  localStorage.setItem(THEME_STORAGE_KEY, root.dataset.theme);
}

export function renderTopBar(pages, currentPage) {
  const links = [...pages]
    .filter(([, page]) => !page.parentPage)
    .map(([name, page]) =>
      h("a", { href: buildHref(name), "aria-current": name === currentPage && "page" }, page.title),
    );
  const themeButtonLabel = "Switch between light and dark";
  return [
    h("span.brand", h("img", { src: "console/icon.svg", alt: "" }), h("span", "canship")),
    h("nav", { "aria-label": "Pages" }, links),
    h(
      "div.row",
      isClockPinned() &&
        h("span.muted.clock-status", `Clock pinned at ${formatTimestamp(getGatewayTime())}`),
      getCallerName() && h("span.caller-name", { title: "Signed in" }, getCallerName()),
      !isCallAllowed("Hold") && renderBadge("Read-only"),
      h(
        "button.borderless.icon",
        { onclick: toggleTheme, "aria-label": themeButtonLabel, title: themeButtonLabel },
        h("span.theme-icon"),
      ),
      tokenStorage.getToken() && h("button.borderless", { onclick: signOut }, "Sign out"),
    ),
  ];
}
