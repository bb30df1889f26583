import { app } from "../../scripts/app.js";

// A pick is about one batch. Left in place, it would be recorded again for the next, unseen one.
app.registerExtension({
  name: "dino-aesthetic.record-pick",
  nodeCreated(node) {
    if (node.comfyClass !== "DinoAestheticRecordPick") return;
    const preferred = node.widgets.find((widget) => widget.name === "preferred");
    preferred.afterQueued = () => {
      preferred.value = -1;
    };
  },
});
