// Display labels for the API's enum values.

import { renderBadge } from "../widgets/labels.js";

export const DELIVERY_POLICY_LABELS = {
  DELIVERY_POLICY_PARTIAL: "Split lines if needed",
  DELIVERY_POLICY_LINE: "Each line whole",
  DELIVERY_POLICY_ORDER: "Everything together",
};

export const SOURCE_KIND_LABELS = {
  SOURCE_KIND_STOCK: "Stock",
  SOURCE_KIND_RECEIPT: "Receipt",
  SOURCE_KIND_PURCHASE: "Buy",
  SOURCE_KIND_PRODUCTION: "Make",
  SOURCE_KIND_TRANSFER: "Transfer",
  SOURCE_KIND_LOT_SURPLUS: "Lot surplus",
  SOURCE_KIND_SUBCONTRACT: "Subcontract",
  SOURCE_KIND_KIT: "Kit",
};

export const RISK_KIND_LABELS = {
  RISK_KIND_SHORTAGE: "Shortage",
  RISK_KIND_NOT_PLACED: "Order not placed",
  RISK_KIND_OVERLOAD: "Overload",
  RISK_KIND_MASTER_DATA: "Master data changed",
  RISK_KIND_RESTRICTION: "Restriction",
  RISK_KIND_OVERDUE: "Overdue",
  RISK_KIND_ERP_DATE: "Later in the ERP",
};

export const isFromErp = ({ origin }) => origin === "PROMISE_ORIGIN_ERP";

export const isPromiseOpen = ({ state }) =>
  state === "PROMISE_STATE_HELD" || state === "PROMISE_STATE_CONFIRMED";

const STATE_BADGES = {
  PROMISE_STATE_HELD: ["Held", "accent"],
  PROMISE_STATE_CONFIRMED: ["Confirmed", "success"],
  PROMISE_STATE_RELEASED: ["Released"],
  PROMISE_STATE_EXPIRED: ["Expired"],
  PROMISE_STATE_CLOSED: ["Closed"],
};

export const STATE_OPTIONS = [
  ["", "Any state"],
  ...Object.entries(STATE_BADGES).map(([state, [label]]) => [state, label]),
];

export const renderStateBadge = ({ state }) => renderBadge(...STATE_BADGES[state]);
