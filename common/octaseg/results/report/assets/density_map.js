// The map of local area density.

import { createHtml } from "octaseg/elements.js";
import { createCanvas, createImageContainer } from "octaseg/layers.js";

const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
export const MAX_DENSITY = { vessel: 0.7, large_vessel: 0.35 };  // one colour scale for all scans, so that maps are comparable
const DENSITY_WINDOW_MM = 0.25;

// Sums within `radius` along each row. The result is transposed, so that a second call sums the columns.
function sumAlongRows(values, width, height, radius) {
  const sums = new Float32Array(values.length), prefixSums = new Float64Array(width + 1);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) prefixSums[x + 1] = prefixSums[x] + values[y * width + x];
    for (let x = 0; x < width; x++) sums[x * height + y] = prefixSums[Math.min(width, x + radius + 1)] - prefixSums[Math.max(0, x - radius)];
  }
  return sums;
}

export function interpolateViridis(fraction) {
  const position = fraction * (VIRIDIS.length - 1), index = Math.min(Math.floor(position), VIRIDIS.length - 2);
  return VIRIDIS[index].map((level, channel) => level + (VIRIDIS[index + 1][channel] - level) * (position - index));
}

// The fraction of the valid pixels around each pixel that are in the mask of `target`.
export function createDensityMap(scan, { width, height, layers }, target) {
  const [rowRadius, columnRadius] = [height, width].map((size, axis) => {
    const windowInScanPixels = scan.spacing ? DENSITY_WINDOW_MM / scan.spacing[axis] : scan.shape[1] / 12;
    return Math.max(1, Math.round((windowInScanPixels * size) / scan.shape[axis] / 2));
  });
  const applyBoxFilter = (values) => sumAlongRows(sumAlongRows(values, width, height, columnRadius), height, width, rowRadius);
  const valid = layers[target].map((_, i) => !layers.excluded?.[i]), imageData = new ImageData(width, height);
  const [maskSums, validSums] = [layers[target].map((value, i) => value & valid[i]), valid].map(applyBoxFilter).map(applyBoxFilter);
  const colours = Array.from({ length: 256 }, (_, level) => [...interpolateViridis(level / 255), 255]);
  for (let i = 0; i < valid.length; i++) {
    if (valid[i]) imageData.data.set(colours[Math.min(255, Math.round((255 * maskSums[i]) / validSums[i] / MAX_DENSITY[target]))], 4 * i);
  }
  return [
    createImageContainer(scan, createCanvas(imageData)),
    createHtml("div", { class: "colour-bar", style: `background: linear-gradient(90deg, ${VIRIDIS.map((colour) => `rgb(${colour})`)})` }),
    createHtml("div", { class: "colour-bar-labels muted" }, createHtml("span", {}, "0"), createHtml("span", {}, `${MAX_DENSITY[target]} or more`)),
  ];
}
