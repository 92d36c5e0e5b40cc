// The images beside the report. A `file:` page cannot fetch, so an overlay is a script.

import { createHtml } from "octaseg/elements.js";
import { decodeOverlay } from "octaseg/layers.js";

export const createThumbnail = (scan, loading = "eager") =>
  !scan.failure && createHtml("img", { loading, src: `${scan.url}.jpg`, alt: "The image is missing", draggable: "false" });

// Resolves to null if the file is missing.
export async function loadOverlay(scan) {
  if (scan.failure) return null;
  const script = document.head.appendChild(createHtml("script", { src: `${scan.url}.js` }));
  await new Promise((resolve) => (script.onload = script.onerror = resolve));
  script.remove();
  return script.overlay ? decodeOverlay(script.overlay) : null;
}
