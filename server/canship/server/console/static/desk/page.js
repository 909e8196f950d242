// The order desk: customer selection and order entry.

import { createElement as h } from "../dom.js";
import { callGateway } from "../gateway/api.js";
import { customerDirectory } from "../gateway/directory.js";
import { hasRows } from "../gateway/overview.js";
import { buildHref, navigateToPage } from "../routes.js";
import { renderDirectoryPage } from "../widgets/directory-page.js";
import { formatCustomerDetails } from "../widgets/labels.js";
import { renderAsyncPanel, renderPageHeader } from "../widgets/panel.js";
import { renderCustomerSearch } from "../widgets/search-box.js";
import { renderSetupGuide } from "../widgets/setup-guide.js";
import { renderEmptyState } from "../widgets/states.js";
import { OrderDraft } from "./draft.js";
import { renderOrderCard } from "./order-card.js";
import { renderPurchasesCard } from "./purchases.js";
import { renderRecommendationsCard } from "./recommendations.js";

const openOrderDesk = (customer) => navigateToPage("desk", { customer });

/** `change` is the id of a promise to amend, and `copy` that of one to hold again. */
export function renderOrderDeskPage({ customer, change, copy }, signal) {
  if (!hasRows("orders", "customers", "events") && !customer) {
    return [renderPageHeader("Order desk"), renderSetupGuide("There are no customers yet")];
  }
  if (!customer) return renderCustomerDirectory();
  return renderAsyncPanel(async () => {
    const promise_id = change || copy;
    const [source] = await Promise.all([
      promise_id && callGateway("Promise/Get", { promise_id }, signal),
      customerDirectory.loadEntries([customer], signal),
    ]);
    if (source && source.status.customer_id !== customer)
      return renderEmptyState("This order belongs to another customer");
    if (!source && !customerDirectory.hasEntry(customer))
      return [renderEmptyState("No customer has this id", customer), renderCustomerDirectory()];
    const draft = new OrderDraft(customer, { change, copy });
    if (source && !draft.unanswered_hold) draft.loadPromise(source);
    const title = change ? `Changing ${source.status.reference || change}` : "Order";
    return renderOrderDesk(draft, title, signal);
  });
}

function renderCustomerDirectory() {
  return renderDirectoryPage({
    heading: "Who is ordering?",
    searchBox: renderCustomerSearch("Search customers by name or id", openOrderDesk, {
      autofocus: true,
    }),
    title: "Customers",
    directory: customerDirectory,
    columns: [
      {
        title: "Name",
        renderCell: (customer) =>
          h("a", { href: buildHref("desk", { customer }) }, customerDirectory.getName(customer)),
      },
      { title: "Id", renderCell: (id) => id },
      { title: "Segment", renderCell: (id) => customerDirectory.getEntry(id).segment },
      { title: "Region", renderCell: (id) => customerDirectory.getEntry(id).region },
    ],
  });
}

function renderOrderDesk(draft, title, signal) {
  const id = draft.customerId;
  const orderCard = renderOrderCard(draft, title, signal);
  requestAnimationFrame(() => matchMedia("(pointer: fine)").matches && orderCard.focusInput());
  return h(
    "div.desk",
    renderPageHeader(
      customerDirectory.getName(id),
      formatCustomerDetails(id),
      h("a.button", { href: buildHref("customer", { id }) }, "Holds and orders"),
      renderCustomerSearch("Switch customer", openOrderDesk),
    ),
    orderCard,
    h("div.stack.item-lists", renderRecommendationsCard(draft), renderPurchasesCard(draft)),
  );
}
