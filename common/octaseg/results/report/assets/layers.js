// A scan's masks as coloured layers.

import { createHtml, formatName } from "octaseg/elements.js";

// The Okabe-Ito palette, which is distinguishable with all common forms of colour blindness.
const LAYER_STYLES = {
  vessel: { label: "Vessels", colour: [86, 180, 233], opacity: 0.5 },
  large_vessel: { label: "Large vessels", colour: [213, 94, 0], opacity: 0.7 },
  faz: { label: "FAZ", colour: [240, 228, 66], opacity: 0.1, isOutlined: true },
  excluded: { label: "Not measured", colour: [204, 121, 167], opacity: 0.4, isOutlined: true },
  grid: { label: "Grid", colour: [255, 255, 255] },
};
const CUSTOM_TARGET_COLOURS = [[230, 159, 0], [0, 114, 178], [0, 158, 115]];

export function getLayerStyle(name, layerNames) {
  if (Object.hasOwn(LAYER_STYLES, name)) return LAYER_STYLES[name];
  const index = layerNames.filter((other) => !Object.hasOwn(LAYER_STYLES, other)).indexOf(name);
  return { label: formatName(name), colour: CUSTOM_TARGET_COLOURS[index % CUSTOM_TARGET_COLOURS.length], opacity: 0.7 };
}

// Resolves to {width, height, layers}, with one byte a pixel in each layer.
export async function decodeOverlay({ width, height, layers }) {
  const decodeLayer = async ([name, packed]) => {
    const deflated = new Blob([Uint8Array.from(atob(packed), (character) => character.charCodeAt(0))]);
    const bits = new Uint8Array(await new Response(deflated.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
    const mask = new Uint8Array(width * height);
    for (let i = 0; i < mask.length; i++) mask[i] = (bits[i >> 3] >> (7 - (i & 7))) & 1;
    return [name, mask];
  };
  return { width, height, layers: Object.fromEntries(await Promise.all(Object.entries(layers).map(decodeLayer))) };
}

export function getAspectRatio({ shape, spacing }) {
  const [rowSpacing, columnSpacing] = spacing ?? [1, 1];
  return shape ? (shape[1] * columnSpacing) / (shape[0] * rowSpacing) : 1;
}

export const createImageContainer = (scan, ...children) =>
  createHtml("div", { class: "image", style: `--aspect: ${getAspectRatio(scan)}` }, ...children);

export function createCanvas(imageData, attributes = {}) {
  const canvas = createHtml("canvas", { width: imageData.width, height: imageData.height, ...attributes });
  canvas.getContext("2d").putImageData(imageData, 0, 0);
  return canvas;
}

// One canvas a layer, in drawing order.
export function createLayerCanvases(overlay) {
  const { width, height, layers = {} } = overlay ?? {}, lineWidth = Math.max(1, Math.round(width / 400));
  return Object.entries(layers).map(([name, mask]) => {
    const { colour, opacity, isOutlined } = getLayerStyle(name, Object.keys(layers));
    const imageData = new ImageData(width, height), pixels = new Uint32Array(imageData.data.buffer), rowOffset = lineWidth * width;
    const [fill, outline] = new Uint32Array(Uint8ClampedArray.of(...colour, 255 * opacity, ...colour, 255).buffer);
    for (let i = 0; i < mask.length; i++) {
      if (!mask[i]) continue;
      const isEdge = isOutlined && !(mask[i - lineWidth] && mask[i + lineWidth] && mask[i - rowOffset] && mask[i + rowOffset]);
      pixels[i] = isEdge ? outline : fill;
    }
    return createCanvas(imageData, { "data-layer": name });
  });
}
