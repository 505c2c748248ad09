// Starts Bluesky's own servers on loopback, seeds them from a JSON file, prints one line, and serves until stdin ends.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Server } from "node:net";
import { pathToFileURL } from "node:url";

// Left alone, these servers would listen on every interface.
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  const needsHost = typeof port === "number" && typeof rest[0] !== "string";
  return listen.call(this, port, ...(needsHost ? ["localhost"] : []), ...rest);
};

const [installed, plan] = process.argv.slice(2);
const entry = createRequire(`${installed}/`).resolve("@atproto/dev-env");
const { TestNetwork } = await import(pathToFileURL(entry));
const { accounts, follows, parties } = JSON.parse(readFileSync(plan, "utf8"));

const network = await TestNetwork.create({ dbPostgresSchema: "polargpu" });
const seed = network.getSeedClient();
const createdAt = new Date().toISOString();
const create = async (name, collection, record, rkey) => {
  const repo = seed.dids[name];
  const options = { headers: seed.getHeaders(repo), encoding: "application/json" };
  return (await seed.agent.com.atproto.repo.createRecord({ repo, collection, rkey, record }, options)).data.uri;
};

for (const [name, account] of Object.entries(accounts)) {
  await seed.createAccount(name, { handle: `${name}.test`, email: `${name}@test.com`, password: `${name}-pass` });
  const labels = { $type: "com.atproto.label.defs#selfLabels", values: [{ val: "!no-unauthenticated" }] };
  await create(name, "app.bsky.actor.profile", { description: account.bio, ...(account.hidden && { labels }) }, "self");
  for (const post of account.posts) await create(name, "app.bsky.feed.post", post);
}
for (const [user, member] of follows) await seed.follow(seed.dids[user], seed.dids[member]);

const members = Object.keys(parties);
const owner = members[0];
const list = await create(owner, "app.bsky.graph.list", { name: "All", purpose: "app.bsky.graph.defs#referencelist", createdAt });
for (const member of members) await create(owner, "app.bsky.graph.listitem", { list, subject: seed.dids[member], createdAt });
const pack = await create(owner, "app.bsky.graph.starterpack", { name: "All", list, createdAt });
await network.processAll(120_000);

console.log(JSON.stringify({ address: network.bsky.url, dids: seed.dids, list, pack }));
process.stdin.on("end", () => network.close().finally(() => process.exit())).resume();
