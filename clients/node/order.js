// Gets a customer's top three recommendations, holds them and confirms the order.
//   node order.js HOST:PORT CUSTOMER_ID ERP_ORDER_NUMBER
// CANSHIP_TOKEN and CANSHIP_SERVER_CA work as they do for the canship command.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const [address, customer_id, reference] = process.argv.slice(2);
const { CANSHIP_TOKEN, CANSHIP_SERVER_CA } = process.env;
if (!reference) exitWithError("Usage: node order.js HOST:PORT CUSTOMER_ID ERP_ORDER_NUMBER");

const definition = loadSync("canship/v1/recommendation.proto", {
  includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))],
  keepCase: true,
  enums: String,
  defaults: true,
});
const api = grpc.loadPackageDefinition(definition).canship.v1;

const isLoopback = /^(127\.0\.0\.1|localhost|\[::1\]):\d+$/.test(address);
const credentials =
  isLoopback && !CANSHIP_SERVER_CA
    ? grpc.credentials.createInsecure()
    : grpc.credentials.createSsl(CANSHIP_SERVER_CA ? readFileSync(CANSHIP_SERVER_CA) : null);
// gRPC would send even loopback calls to grpc_proxy, https_proxy or http_proxy.
const options = { "grpc.enable_http_proxy": isLoopback ? 0 : 1 };
const recommendationClient = new api.RecommendationService(address, credentials, options);
const promiseClient = new api.PromiseService(address, credentials, options);

function callService(service, method, request) {
  const metadata = new grpc.Metadata();
  if (CANSHIP_TOKEN) metadata.set("authorization", `Bearer ${CANSHIP_TOKEN}`);
  const deadline = Date.now() + 30_000;
  return promisify(service[method]).call(service, request, metadata, { deadline });
}

function exitWithError(message) {
  console.error(message);
  process.exit(1);
}

try {
  const recommendation = await callService(recommendationClient, "Recommend", {
    customer_id,
    k: 3,
  });
  const holdReply = await callService(promiseClient, "Hold", {
    request_id: randomUUID(), // Reuse this `request_id` to retry.
    customer_id,
    lines: recommendation.items.map(({ sku, quantity }) => ({ sku, quantity })),
    accepted: recommendation.items.map((item) => item.promise), // Hold these dates or nothing.
    recommendation_id: recommendation.recommendation_id,
  });
  if (!holdReply.promise_id) exitWithError("The supply has gone meanwhile, so nothing was held.");
  const { promise_id, status, lines } = await callService(promiseClient, "Confirm", {
    request_id: randomUUID(),
    promise_id: holdReply.promise_id,
    reference,
  });
  console.log(JSON.stringify({ promise_id, status, lines }, null, 2));
} catch (error) {
  exitWithError(error.message);
}
