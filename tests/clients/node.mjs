// Calls the cluster for each line of stdin, and prints the status.
import { createInterface } from "node:readline";
import { CoreV1Api, KubeConfig } from "@kubernetes/client-node";

const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);
for await (const _ of createInterface({ input: process.stdin })) {
  console.log(await api.listNamespace().then(() => "200", (error) => `${error.code ?? error}`));
}
