// The conformance runner cannot send a key. This adds one to each request, passes all else on, and prints its port.
import { createServer } from "node:http";
import { request } from "node:https";

const server = createServer((incoming, outgoing) => {
  const headers = [...incoming.rawHeaders, "Authorization", `Bearer ${process.env.KEY}`];
  const target = { host: "127.0.0.1", port: process.env.PORT, servername: "localhost" };
  const forwarded = request({ ...target, method: incoming.method, path: incoming.url, headers }, (reply) => {
    reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
  });
  incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
