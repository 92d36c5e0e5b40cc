// The report's thumbnails. Only the current page is in the DOM, so its cost is independent of the number of scans.

import { createHtml, formatNumber, getElement, setChildren } from "octaseg/elements.js";
import { createImageContainer, createLayerCanvases } from "octaseg/layers.js";
import { describeConcern } from "octaseg/ranking.js";
import { createThumbnail, loadOverlay } from "octaseg/report_files.js";
import { LIST_STATE_NAMES, createScanList, createStatusChips, listStandardFilters } from "octaseg/scan_list.js";
import { bindControl, getState, setState, watchState } from "octaseg/url_state.js";

const PAGE_SIZE = 48;

export function createGallery(study, scans) {
  const { selectScans } = createScanList(getElement("scan-controls"), study, scans, listStandardFilters(scans));
  const maskToggle = bindControl(getElement("gallery-masks"), "masks", "false");
  let listedScans = [], pageIndex = 0;

  function createCard(scan) {
    const image = createImageContainer(scan, createThumbnail(scan, "lazy")), [quality] = study.measurements;
    const measurements = new Set([quality, study.measurements.find(({ name }) => name === getState("sort")) ?? quality]);
    const values = [...measurements].map(({ label, column, unit }) => `${label} ${formatNumber(scan.values[column])} ${unit}`.trim());
    if (maskToggle.checked) loadOverlay(scan).then((overlay) => image.append(...createLayerCanvases(overlay)));
    return createHtml("button", { class: "card", id: `card-${scan.id}`, onclick: () => setState({ scan: scan.id }, { replace: false }) },
      createHtml("div", { class: "frame" }, image),
      createHtml("div", { class: "caption" },
        createHtml("div", { class: "name" }, scan.name),
        !scan.failure && createHtml("div", { class: "muted" }, [scan.fieldSize, ...values].filter(Boolean).join(" · ")),
        createHtml("div", { class: describeConcern(scan) ? "concern" : "muted" }, describeConcern(scan) || "no problem detected"),
        createStatusChips(scan)));
  }

  function renderPage() {
    pageIndex = Math.max(0, Math.min(parseInt(getState("page")) || 1, Math.ceil(listedScans.length / PAGE_SIZE)) - 1);
    const start = pageIndex * PAGE_SIZE, pageScans = listedScans.slice(start, start + PAGE_SIZE);
    setChildren(getElement("gallery"), pageScans.map(createCard));
    getElement("page-status").textContent = pageScans.length ? `${start + 1} to ${start + pageScans.length} of ${listedScans.length}` : "No scans";
    getElement("previous-page").disabled = pageIndex === 0;
    getElement("next-page").disabled = start + PAGE_SIZE >= listedScans.length;
  }

  function turnPage(offset) {
    setState({ page: pageIndex + 1 + offset }, { replace: false });
    getElement("gallery").firstChild.focus({ preventScroll: true });
    getElement("scans").scrollIntoView();
  }

  function focusCard(scan) {
    const index = listedScans.indexOf(scan);
    if (index < 0) return;
    setState({ page: index < PAGE_SIZE ? null : Math.floor(index / PAGE_SIZE) + 1 });
    getElement(`card-${scan.id}`).focus();
  }

  watchState([...LIST_STATE_NAMES, "page", "masks"], () => {
    listedScans = selectScans();
    renderPage();
  });
  getElement("previous-page").onclick = () => turnPage(-1);
  getElement("next-page").onclick = () => turnPage(1);
  return { getListedScans: () => listedScans, focusCard };
}
