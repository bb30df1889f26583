// Finds our nodes in the open workflow, and what each shows.
import { app } from "../../scripts/app.js";
import { store } from "./store.js";

export const WITH_GALLERY = new Set(
  ["Score", "Rank", "BestOfN", "BestOfNSampler", "BestOfNCustomSampler", "RecordPick"].map((name) => `DinoAesthetic${name}`),
);

export const rootGraph = () => app.rootGraph ?? app.graph;

/** Each node with a gallery, and its ids in a run: several, if its subgraph is used more than once. */
export function galleryNodes(graph = rootGraph(), prefix = "", found = new Map()) {
  for (const node of graph.nodes) {
    if (node.subgraph) galleryNodes(node.subgraph, `${prefix}${node.id}:`, found);
    else if (WITH_GALLERY.has(node.type)) found.set(node, [...(found.get(node) ?? []), `${prefix}${node.id}`]);
  }
  return found;
}

export function batchAt(ids) {
  const place = store.state.places.find(([workflow, id]) => workflow === rootGraph().id && ids.includes(id));
  return place && store.state.batches.find((batch) => batch.id === place[2]);
}

/** Words on the taste that a node's next run ranks with, and whether that is the chosen one. */
export function tasteUse(node, ids) {
  const widget = (owner, name) => owner.widgets?.find((each) => each.name === name)?.value;
  const passed = new Set();
  for (let source = node; source && !passed.has(source); source = scorerSource(source)) {
    passed.add(source);
    if (/^DinoAesthetic(RecordPick|LoadTaste|SaveTaste)$/.test(source.type)) return wired(widget(source, "name"));
    if (/^DinoAesthetic(LearnTaste|BlendTastes)$/.test(source.type)) return { uses: false, words: "has its own taste wired in" };
  }
  const batch = batchAt(ids);
  if (batch?.wired && scorerSource(node)) return wired(batch.taste); // from beyond its subgraph
  return widget(node, "use_taste") ? { uses: true, words: "ranks with it" } : { uses: false, words: "has use_taste off" };
}

function wired(name) {
  const uses = name === store.state.chosen;
  return { uses, words: uses ? "ranks with it" : `teaches and uses “${name}”` };
}

function scorerSource(node) {
  const slot = node.inputs?.findIndex((input) => input.name === "scorer") ?? -1;
  if (slot < 0 || node.inputs[slot].link === null) return null;
  return node.getInputNode(slot) ?? {};
}
