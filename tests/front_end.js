// Stands in for the `app` and `api` of ComfyUI's front end, with only what web/ uses of them.
export const api = Object.assign(new EventTarget(), {
  apiURL: (route) => `/api${route}`,
  fetchApi: (route, options) => fetch(api.apiURL(route), options),
});

const extensions = [];
const add = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));

export const app = {
  graph: { id: "", nodes: [] },
  registerExtension: (extension) => extensions.push(extension),
  extensionManager: { registerSidebarTab: (tab) => tab.render(document.querySelector("aside")) },
};

async function tell(hook, ...given) {
  for (const extension of extensions) await extension[hook]?.(...given);
}

function makeNode({ id, type, title }) {
  const box = add(document.querySelector("main"), "section", { ariaLabel: `Node ${id}` });
  return {
    id,
    type,
    title,
    comfyClass: type,
    inputs: [],
    widgets: [{ name: "use_taste", value: true }],
    addDOMWidget: (name, kind, element) => ({ element: box.appendChild(element) }),
    computeSize: () => [0, 260],
    setSize: ([width, height]) => Object.assign(box.style, { width: `${width}px`, height: `${height}px` }),
  };
}

export async function open(workflow) {
  const socket = new WebSocket(`ws://${location.host}/ws`);
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    api.dispatchEvent(new CustomEvent(message.type, { detail: message.data }));
  };
  await new Promise((resolve) => (socket.onopen = resolve));
  // The real canvas has its own uses for keys.
  document.addEventListener("keydown", ({ key }) => document.querySelector("#keys").append(key));
  for (const file of await (await api.fetchApi("/extensions")).json()) await import(file);
  await tell("setup");
  await tell("beforeConfigureGraph", workflow);
  app.graph = { id: workflow.id, nodes: workflow.nodes.map(makeNode) };
  for (const node of app.graph.nodes) await tell("nodeCreated", node);
  await tell("afterConfigureGraph");
}
