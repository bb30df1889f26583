// Saved workflows and images hold a value for Record Pick's former first widget, `preferred`.
// It must not be replayed, nor be taken for the taste's name.
import { app } from "../../scripts/app.js";
import { rootGraph } from "./graph.js";

let older = [];

app.registerExtension({
  name: "dino-aesthetic.record-pick",
  // The host has built the subgraphs by now, so the data is only read here, and the nodes mended after.
  beforeConfigureGraph(workflow) {
    older = [workflow, ...(workflow.definitions?.subgraphs ?? [])].flatMap((graph) =>
      (graph.nodes ?? [])
        .filter((node) => node.type === "DinoAestheticRecordPick" && typeof node.widgets_values?.[0] === "number")
        .map((node) => ({ subgraph: graph !== workflow && graph.id, id: node.id, name: node.widgets_values[1] })),
    );
  },
  afterConfigureGraph() {
    for (const { subgraph, id, name } of older.splice(0)) {
      const node = (subgraph ? rootGraph().subgraphs.get(subgraph) : rootGraph())?.getNodeById(id);
      if (!node) continue;
      node.widgets.find((widget) => widget.name === "name").value = name;
      const slot = node.findInputSlot("preferred");
      if (slot >= 0) node.removeInput(slot);
    }
  },
});
