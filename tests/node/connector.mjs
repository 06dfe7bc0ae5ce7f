// Signs in with an official TypeScript SDK, given only a URL, then pushes and runs a command in each organization.
// It prints a line of JSON whenever it needs the test to act, and goes on when the test has answered with a line.
import { createHash, randomBytes } from "node:crypto";
import { createInterface } from "node:readline";

const { sdk, url, devices } = JSON.parse(process.env.SESSION);
const modules = sdk === "v1" ? ["sdk/client/index.js", "sdk/client/streamableHttp.js"] : ["client"];
const { Client, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))),
);

const answers = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
async function tell(value) {
  console.log(JSON.stringify(value));
  return (await answers.next()).value;
}

const redirectUrl = "http://127.0.0.1:4000/callback";
const kept = { saves: 0 };
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "SDK", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void Object.assign(kept, { tokens, saves: kept.saves + 1 }),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  redirectToAuthorization: (page) => void (kept.page = page),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () =>
  new Client({ name: "test", version: "1" }, sdk === "v1" ? {} : { versionNegotiation: { mode: "auto" } });

const refused = newTransport();
await newClient()
  .connect(refused)
  .catch((error) => {
    if (!kept.page) throw error;
  });
const callback = new URL(await tell(kept.page)).searchParams;
await refused.finishAuth(sdk === "v1" ? callback.get("code") : callback);
const client = newClient();
await client.connect(newTransport());

async function call(name, parameters) {
  const result = await client.callTool({ name, arguments: parameters });
  if (result.isError) throw new Error(result.content[0].text);
  return result.structuredContent;
}

for (const { slug: organization } of (await call("get_whoami", {})).accessible_tenants) {
  const within = (name, id, body) => call(name, { organization, id, body });
  const data = randomBytes(1000);
  const sha256 = createHash("sha256").update(data).digest("hex");
  const upload = await within("post_artifacts_uploads", undefined, { name: "model.bin", size: data.length, sha256 });
  await within("post_artifacts_uploads_id_chunks", upload.id, { offset: 0, data: data.toString("base64") });
  const artifact = await within("post_artifacts_uploads_id_complete", upload.id);
  const device = devices[organization];
  await within("post_devices_id_push", device, { artifact_id: artifact.id, path: "model.bin", wait: 50 });
  const job = await within("post_devices_id_exec", device, { command: ["sha256sum", "model.bin"], wait: 50 });
  await tell({ organization, sha256, stdout: job.result.stdout, saves: kept.saves });
}
await client.close();
