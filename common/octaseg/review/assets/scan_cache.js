// The images and masks of recent and upcoming scans, so that moving on needs no request.

import { RequestError, fetchJson, getNotice, sendRequest } from "octaseg/api.js";
import { createHtml } from "octaseg/elements.js";
import { decodeOverlay } from "octaseg/layers.js";

const CAPACITY = 12;

async function loadImage(id) {
  try {
    const response = await sendRequest(`scans/${id}/image`);
    const image = createHtml("img", { src: URL.createObjectURL(await response.blob()), alt: "", draggable: "false" });
    await image.decode();
    URL.revokeObjectURL(image.src);
    return { image, notice: getNotice(response) };
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    return { image: null, notice: error.message };
  }
}

export function createScanCache(grader) {
  const entries = new Map();  // promises of {detail, overlay, image, notice}, least recently used first
  const decodeDetail = async (detail) => ({ detail, overlay: detail.overlay && (await decodeOverlay(detail.overlay)) });

  function storeEntry(id, promise) {
    entries.delete(id);
    entries.set(id, promise);
    if (entries.size > CAPACITY) entries.delete(entries.keys().next().value);
    promise.catch(() => entries.get(id) === promise && entries.delete(id));
    return promise;
  }

  async function fetchEntry(id) {
    const [masks, image] = await Promise.all([fetchJson(`scans/${id}`, { grader }).then(decodeDetail), loadImage(id)]);
    return { ...masks, ...image };
  }

  // A response can be overtaken by a later one, so the higher revision is kept.
  function updateDetail(detail) {
    const { id } = detail.scan, mergeDetail = async (entry) => (entry.detail.revision > detail.revision ? entry : { ...entry, ...(await decodeDetail(detail)) });
    return entries.has(id) ? storeEntry(id, entries.get(id).then(mergeDetail)) : null;
  }

  return {
    load: (id) => storeEntry(id, entries.get(id) ?? fetchEntry(id)),
    has: (id) => entries.has(id),
    updateDetail,
  };
}
