// Puts a gallery on each of our nodes that scores images, and the Taste tab in the sidebar.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./dom.js";
import { Gallery } from "./gallery.js";
import { WITH_GALLERY, batchAt, galleryNodes, rootGraph } from "./graph.js";
import { Sidebar } from "./sidebar.js";
import { announce, change, follow, store } from "./store.js";

// In pixels: a gallery's least height, and a new node's width and further height, for four images.
const BATCH = { least: 260, width: 440, more: 280 };
// For eight. The host's live preview takes any height beyond the least.
const SAMPLER = { least: 420, width: 740, more: 100 };
const galleries = new WeakMap();
const sidebar = new Sidebar();

function addGallery(node) {
  const size = node.comfyClass.endsWith("Sampler") ? SAMPLER : BATCH;
  const gallery = new Gallery(true);
  galleries.set(node, gallery);
  const holder = element("div", { className: "dino-holder", tabIndex: -1 }, gallery.element);
  holder.style.minHeight = `${size.least - 20}px`; // for Nodes 2.0; the rest is the widget's margin
  holder.dataset.captureWheel = "true"; // once it has the focus, the wheel scrolls it and not the canvas
  const widget = node.addDOMWidget("gallery", "dino-gallery", holder, {
    serialize: false, // keeps it out of the prompt
    hideInPanel: true,
    getMinHeight: () => size.least,
  });
  widget.serialize = false; // and this, out of the workflow
  node.setSize([size.width, node.computeSize()[1] + size.more]);
}

function showAll() {
  for (const [node, ids] of galleryNodes()) galleries.get(node)?.show(batchAt(ids));
  sidebar.update();
}

/** A node that the host answers from its cache doesn't run, so the server must be told where it shows. */
function followCachedRuns() {
  let cached = [];
  api.addEventListener("execution_cached", ({ detail }) => (cached = detail.nodes));
  api.addEventListener("executed", ({ detail: { node, output } }) => {
    const batch = output?.gallery?.at(-1);
    const isHere = [...galleryNodes().values()].some((ids) => ids.includes(node));
    if (batch && isHere && cached.includes(node) && batchAt([node])?.id !== batch) {
      change("place", { batch, workflow: rootGraph().id, node }).catch(() => {}); // it has expired
    }
  });
}

app.registerExtension({
  name: "dino-aesthetic.gallery",
  setup() {
    document.head.append(element("link", { rel: "stylesheet", href: new URL("gallery.css", import.meta.url) }));
    app.extensionManager.registerSidebarTab({
      id: "dino-aesthetic",
      icon: "pi pi-star",
      title: "Taste",
      tooltip: "Your taste, and recent batches",
      type: "custom",
      render(container) {
        if (sidebar.element.parentElement !== container) container.replaceChildren(sidebar.element);
        requestAnimationFrame(() => sidebar.update());
      },
    });
    store.addEventListener("change", showAll);
    api.addEventListener("graphChanged", announce);
    followCachedRuns();
    follow();
  },
  nodeCreated(node) {
    if (WITH_GALLERY.has(node.comfyClass)) addGallery(node);
  },
  afterConfigureGraph: announce,
});
