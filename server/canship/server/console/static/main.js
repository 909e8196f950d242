// Entry point: renders the page for the current route.

import { renderCustomerPage } from "./customers/page.js";
import { discardForeignDrafts } from "./desk/draft.js";
import { renderOrderDeskPage } from "./desk/page.js";
import { createElement as h, replaceChildren } from "./dom.js";
import { createSignalFactory, tokenStorage } from "./gateway/api.js";
import { refreshOverview } from "./gateway/overview.js";
import { renderModelsPage } from "./models/page.js";
import { renderPlanningPage } from "./planning/page.js";
import { renderPromisePage } from "./promises/detail.js";
import { renderPromiseListPage } from "./promises/list.js";
import { getCurrentRoute } from "./routes.js";
import { renderSalesPage } from "./sales/page.js";
import { renderSignInForm } from "./sign-in.js";
import { renderAvailabilityPage } from "./supply/availability.js";
import { renderWorkCentersPage } from "./supply/work-centers.js";
import { renderTopBar } from "./top-bar.js";
import { trackScrollPosition } from "./view-state.js";
import { renderEmptyState, renderErrorState, renderSkeleton } from "./widgets/states.js";

const PAGES = new Map([
  ["desk", { title: "Order desk", renderPage: renderOrderDeskPage }],
  ["customer", { title: "Customer", renderPage: renderCustomerPage, parentPage: "desk" }],
  ["sales", { title: "Sales", renderPage: renderSalesPage }],
  ["promises", { title: "Promises", renderPage: renderPromiseListPage }],
  ["promise", { title: "Promise", renderPage: renderPromisePage, parentPage: "promises" }],
  ["planning", { title: "Planning", renderPage: renderPlanningPage }],
  ["availability", { title: "Availability", renderPage: renderAvailabilityPage }],
  ["work-centers", { title: "Work centers", renderPage: renderWorkCentersPage }],
  ["models", { title: "Models", renderPage: renderModelsPage }],
]);
const NOT_FOUND_PAGE = {
  title: "Not found",
  renderPage: () => renderEmptyState("There is no such page"),
};

const header = h("header.top-bar");
const main = h("main", { tabindex: -1 }, renderSkeleton());
const renewPageSignal = createSignalFactory();
let isSigningIn = false;

async function renderRoute() {
  const signal = renewPageSignal();
  const { page, parameters } = getCurrentRoute();
  const { title, renderPage, parentPage } = PAGES.get(page) ?? NOT_FOUND_PAGE;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  try {
    await refreshOverview();
    if (signal.aborted) return;
    isSigningIn = false;
    discardForeignDrafts();
    document.title = `${title} · canship`;
    replaceChildren(header, renderTopBar(PAGES, parentPage ?? page));
    setMainContent(renderPage(parameters, signal));
    trackScrollPosition(main, signal);
  } catch (error) {
    if (error.code === "unauthenticated") promptForToken();
    else if (error.code === "permission_denied") promptForToken(error.message);
    else if (!signal.aborted) setMainContent(renderErrorState(error, renderRoute));
  }
}

function promptForToken(reason) {
  if (isSigningIn && !tokenStorage.getToken()) return;
  const errorMessage =
    reason ?? (tokenStorage.getToken() && "The gateway does not accept that token.");
  isSigningIn = true;
  renewPageSignal();
  tokenStorage.clearToken();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  header.replaceChildren();
  setMainContent(renderSignInForm(errorMessage, renderRoute));
}

function setMainContent(content) {
  replaceChildren(main, content);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  window.scrollTo(0, 0);
}

function focusSearch(event) {
  if (event.key !== "/" || event.target.closest("input, select, textarea, dialog")) return;
  event.preventDefault();
  (main.querySelector("input.main-search") ?? main.querySelector("input[type=search]"))?.focus();
}

document.body.append(header, main);
window.addEventListener("hashchange", renderRoute);
window.addEventListener("unauthenticated", () => promptForToken());
window.addEventListener("keydown", focusSearch);
renderRoute();
