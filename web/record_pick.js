// Saved workflows and images hold a value for Record Pick's former first widget, `preferred`.
// It must not be replayed, nor be taken for the taste's name.
import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "dino-aesthetic.record-pick",
  nodeCreated(node) {
    if (node.comfyClass !== "DinoAestheticRecordPick") return;
    const others = node.onConfigure;
    node.onConfigure = function (saved) {
      others?.apply(this, arguments);
      const [preferred, name] = saved.widgets_values ?? [];
      if (typeof preferred === "number") this.widgets.find((widget) => widget.name === "name").value = name;
    };
  },
  afterConfigureGraph() {
    const root = app.rootGraph ?? app.graph;
    for (const graph of [root, ...root.subgraphs.values()]) {
      for (const node of graph.nodes.filter((each) => each.type === "DinoAestheticRecordPick")) {
        const slot = node.findInputSlot("preferred");
        if (slot >= 0) node.removeInput(slot);
      }
    }
  },
});
