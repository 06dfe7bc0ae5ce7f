// Uploads, pushes and runs a command through one of the official TypeScript SDKs, and prints what came back.
import { createHash, randomBytes } from "node:crypto";

const { sdk, url, headers, command, env, device } = JSON.parse(process.env.SESSION);
const modules =
  sdk === "v1"
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"]
    : ["client", "client/stdio"];
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))),
);

const client = new Client({ name: "test", version: "1" }, sdk === "v1" ? {} : { versionNegotiation: { mode: "auto" } });
await client.connect(
  url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } })
    : new StdioClientTransport({ command: command[0], args: command.slice(1), env }),
);

async function call(name, parameters) {
  const result = await client.callTool({ name, arguments: parameters });
  if (result.isError) throw new Error(result.content[0].text);
  return result.structuredContent;
}

const data = randomBytes(1_500_000);
const sha256 = createHash("sha256").update(data).digest("hex");
const { tools } = await client.listTools();
let upload = await call("post_artifacts_uploads", { body: { name: "model.bin", size: data.length, sha256 } });
while (upload.missing.length) {
  const offset = upload.next_offset;
  const chunk = data.subarray(offset, offset + upload.chunk_size).toString("base64");
  upload = await call("post_artifacts_uploads_id_chunks", { id: upload.id, body: { offset, data: chunk } });
}
const artifact = await call("post_artifacts_uploads_id_complete", { id: upload.id });
await call("post_devices_id_push", { id: device, body: { artifact_id: artifact.id, path: sha256, wait: 50 } });
const job = await call("post_devices_id_exec", { id: device, body: { command: ["sha256sum", sha256], wait: 50 } });
const protocol = client.getNegotiatedProtocolVersion?.();
console.log(JSON.stringify({ sha256, stdout: job.result.stdout, tools: tools.length, protocol }));
await client.close();
