// The scales and axes of the plots.

import { createSvg, formatSign } from "octaseg/elements.js";

// A linear mapping from the range of `values` to [start, end], with ticks at round numbers.
export function createScale(values, start, end) {
  let [low, high] = values.reduce(([min, max], value) => [Math.min(min, value), Math.max(max, value)], [Infinity, -Infinity]);
  const margin = (high - low) * 0.04 || Math.abs(low) * 0.1 || 1;
  [low, high] = [low - margin, high + margin];
  const power = 10 ** Math.floor(Math.log10((high - low) / 5)), ticks = [];
  const step = [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 5.5) * power;
  for (let i = Math.ceil(low / step); i * step <= high; i++) ticks.push(Number((i * step).toPrecision(10)));
  return Object.assign((value) => start + ((value - low) / (high - low)) * (end - start), { ticks, start, end });
}

export const createBottomAxis = (x, y) => createSvg("g", {},
  createSvg("line", { class: "axis", x1: x.start, x2: x.end, y1: y, y2: y }),
  ...x.ticks.flatMap((tick) => [
    createSvg("line", { class: "axis", x1: x(tick), x2: x(tick), y1: y, y2: y + 3 }),
    createSvg("text", { x: x(tick), y: y + 14, "text-anchor": "middle" }, formatSign(tick)),
  ]));
