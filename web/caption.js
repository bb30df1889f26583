// What is written under an image, in a gallery and at full size.
import { button, copyText, element } from "./dom.js";

const signed = (number, digits) => (number < 0 ? "−" : "+") + Math.abs(number).toFixed(digits);

/** "failed", "kept", "short" (kept without passing), "rejected", or "" where nothing is rejected. */
export function fateOf(tile) {
  if (tile.problem) return "failed";
  if (tile.kept === null) return "";
  if (!tile.kept) return "rejected";
  return tile.passed ? "kept" : "short";
}

export function badgeOf(tile) {
  const words = { failed: "Failed", kept: "Kept", short: "Kept, below the minimum", rejected: "Rejected" };
  const fate = fateOf(tile);
  return fate && element("span", { className: `dino-badge dino-${fate}` }, words[fate]);
}

/** Its score and percentile are rounded down, so that an image meets a minimum of what it shows. */
export function captionOf(tile) {
  const figures = [`${Math.round(100 * tile.chance)}% chance`];
  if (tile.percentile !== null) figures.push(`percentile ${Math.floor(tile.percentile)}`);
  // In hundredths. The first part takes up the rounding, so that they add up as shown.
  const total = Math.floor(100 * tile.score);
  const parts = Object.values(tile.terms).map((value) => Math.round(100 * value));
  parts[0] += total - parts.reduce((sum, part) => sum + part, 0);
  const terms = Object.keys(tile.terms).map((name, place) => `${name} ${signed(parts[place] / 100, 2)}`);
  const line = (className, title, texts) =>
    element("div", { className, title }, ...texts.map((text) => element("span", {}, text)));
  return element(
    "figcaption",
    {},
    element(
      "div",
      { className: "dino-headline" },
      element("b", { className: "dino-rank" }, `#${tile.rank}`),
      element("b", { className: "dino-score" }, tile.problem ? "failed" : signed(total / 100, 2)),
      !tile.own_seed && element("span", { title: "Its place in the batch, from 0" }, `image ${tile.index}`),
    ),
    tile.problem
      ? line("dino-figures", "", [tile.problem])
      : line("dino-figures", "Its chance of being picked from this batch, and its place among typical images", figures),
    terms.length > 0 && line("dino-terms", "What its score is the sum of", terms),
    tile.seed !== null && seedButton(tile),
  );
}

function seedButton(tile) {
  const word = element("span", {}, "seed ");
  const label = tile.own_seed ? "Copy the seed" : "Copy the batch's seed";
  const made = button("dino-seed", label, async () => {
    await copyText(tile.seed, made);
    word.textContent = "copied ";
    setTimeout(() => (word.textContent = "seed "), 1200);
  }, word, tile.seed);
  return made;
}
