// The Taste tab: the chosen taste, its latest picks, and the recent batches.
import { api } from "../../scripts/api.js";
import { button, clockTime, counted, element } from "./dom.js";
import { Gallery } from "./gallery.js";
import { batchAt, galleryNodes, tasteUse } from "./graph.js";
import { change, store } from "./store.js";

const LATEST = 4; // picks listed for undo
const PAGE = 20; // batches listed at a time

export class Sidebar {
  #listed = PAGE;
  #cards = new Map(); // by batch id
  #drawn = new Map(); // for each part, the data that it shows
  #choice = element("select", { ariaLabel: "The chosen taste", onchange: () => this.#choose(this.#choice.value) });
  #name = element("input", { placeholder: "Name a new taste", ariaLabel: "Name of a new taste", maxLength: 80, required: true });
  #error = element("p", { className: "dino-error", role: "alert" });
  #tastes = element("div", { className: "dino-tastes" });
  #nodes = element("ul", { className: "dino-nodes" });
  #batches = element("div", { className: "dino-batches" });
  #more = button("dino-more", "Show earlier batches", () => this.#showMore(), "Show earlier batches");
  element = element(
    "div",
    { className: "dino-sidebar" },
    element("h3", {}, "Your clicks teach"),
    this.#choice,
    element("form", { onsubmit: (event) => this.#make(event) }, this.#name, element("button", {}, "Make")),
    this.#error,
    this.#tastes,
    element("h3", {}, "In this workflow"),
    this.#nodes,
    element("h3", {}, "Recent batches"),
    this.#batches,
    this.#more,
  );

  update() {
    if (!this.element.isConnected) return;
    const { chosen, family, choices, tastes, batches } = store.state;
    const top = this.#batches.offsetTop;
    this.#draw(this.#choice, choices, () => choices.map((name) => new Option(name, name)));
    this.#choice.value = chosen;
    // The chosen taste, then its counterparts on other models, and any that a node has wired in.
    const here = [...galleryNodes().values()].map((ids) => batchAt(ids)?.taste);
    const belongs = (name) => family.includes(name) || here.includes(name);
    const shown = Object.entries(tastes).filter(([name, taste]) => name === chosen || (belongs(name) && taste.picks));
    this.#draw(this.#tastes, [chosen, shown], () => shown.map(([name, taste]) => this.#taste(name, taste)));
    const nodes = [...galleryNodes()].map(([node, ids]) => ({ title: `${node.title} (#${ids[0]})`, ...tasteUse(node, ids) }));
    this.#draw(this.#nodes, nodes, () =>
      nodes.length
        ? nodes.map(({ title, uses, words }) => element("li", { className: uses ? "dino-uses" : "" }, element("b", {}, title), ` ${words}`))
        : [element("li", {}, "Add Best of N or Rank Batch after VAE Decode.")],
    );
    this.#showBatches(batches.slice(0, this.#listed), this.#batches.offsetTop !== top);
    this.#more.hidden = batches.length <= this.#listed;
  }

  /** Only when its data has changed, so that an open list or a press is not cut short. */
  #draw(part, data, children) {
    const text = JSON.stringify(data);
    if (this.#drawn.get(part) === text) return false;
    this.#drawn.set(part, text);
    part.replaceChildren(...children());
    return true;
  }

  #taste(name, taste) {
    const picks = counted(taste.picks, "pick") + (taste.model ? ` on ${taste.model}` : "");
    const verdict = taste.picks ? taste.verdict : "Click the image that you like best in any batch. Ten picks make a start.";
    return element(
      "section",
      {},
      element("h4", {}, name === store.state.chosen ? picks : `“${name}”: ${picks}`),
      element("p", { className: taste.error ? "dino-error" : "dino-verdict" }, taste.error || verdict),
      element("div", { className: "dino-latest" }, ...taste.clicks.slice(0, LATEST).map((click) => this.#pick(name, click))),
    );
  }

  #pick(taste, click) {
    const words = `${click.value > 0 ? "Favourite" : "Dislike"} of ${click.of}, ${clockTime(click.time)}`;
    // After an undo, the next pick takes this one's place under the pointer.
    const undo = (event) => event.detail < 2 && this.#send("undo", { taste, picture: click.picture });
    return element(
      "div",
      { title: words },
      click.small ? element("img", { src: api.apiURL(click.small), alt: words }) : element("small", {}, words),
      button("dino-undo", `Undo: ${words}`, undo, `${click.value > 0 ? "★" : "✕"} Undo`),
    );
  }

  #showBatches(batches, moved) {
    const cards = new Map(batches.map((batch) => [batch.id, this.#cards.get(batch.id) ?? card(batch)]));
    this.#cards = cards;
    const others = this.#draw(this.#batches, [...cards.keys()], () =>
      cards.size ? [...cards.values()].map((each) => each.element) : [element("p", {}, "None yet. Queue as many as you like.")],
    );
    for (const batch of batches) {
      const { gallery } = cards.get(batch.id);
      gallery.show(batch);
      if (moved || others) gallery.pause();
    }
  }

  #showMore() {
    this.#listed += PAGE;
    this.update();
  }

  async #make(event) {
    event.preventDefault();
    if (await this.#choose(this.#name.value)) this.#name.value = "";
  }

  #choose(taste) {
    return this.#send("choose", { taste });
  }

  async #send(route, body) {
    this.#error.textContent = await change(route, body).then(() => "", (error) => error.message);
    return !this.#error.textContent;
  }
}

function card(batch) {
  const gallery = new Gallery(false);
  const heading = element("h4", {}, batch.title, element("time", {}, clockTime(batch.time)));
  return { gallery, element: element("section", {}, heading, gallery.element) };
}
