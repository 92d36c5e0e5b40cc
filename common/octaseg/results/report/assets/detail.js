// The report's dialog for one scan, or for a pair of repeats.

import { getElement, setChildren } from "octaseg/elements.js";
import { createThumbnail, loadOverlay } from "octaseg/report_files.js";
import { createConcernList, createDensityPanel, createNoteList, createSectorPanel, createValueTable, formatMetadata } from "octaseg/scan_panels.js";
import { addShortcuts } from "octaseg/shortcuts.js";
import { getState, setState, watchState } from "octaseg/url_state.js";
import { createViewer } from "octaseg/viewer.js";

export function initializeDetailDialog(study, scans, gallery) {
  const dialog = getElement("detail"), scansById = new Map(scans.map((scan) => [scan.id, scan]));
  const viewer = createViewer(getElement("viewer"), study), showSectors = createSectorPanel(getElement("sectors"), study);
  let scan = null, pair = [], sequence = [];

  async function renderImages(requestedScan) {
    const overlay = await loadOverlay(requestedScan);
    if (scan !== requestedScan) return;
    viewer.showScan(scan, createThumbnail(scan), overlay);
    setChildren(getElement("density"), createDensityPanel(scan, overlay));
  }

  function renderScan() {
    const [previousScan, wasPair] = [scan, pair.length > 0];
    scan = scansById.get(getState("scan"));
    pair = getState("pair").split(",").map((id) => scansById.get(id)).filter(Boolean);
    if (!scan) {
      dialog.close();
      if (previousScan && !wasPair) gallery.focusCard(previousScan);
      return;
    }
    sequence = [pair, gallery.getListedScans(), [scan]].find((candidates) => candidates.includes(scan));
    getElement("detail-name").textContent = scan.name;
    getElement("detail-position").textContent = `${pair.length ? "Pair of repeats: " : ""}${sequence.indexOf(scan) + 1} of ${sequence.length}`;
    getElement("detail-metadata").textContent = formatMetadata(scan);
    setChildren(getElement("concerns"), createConcernList(scan));
    setChildren(getElement("values"), createValueTable(study, scan), createNoteList(scan));
    showSectors(scan);
    if (!dialog.open) {
      viewer.showScan(scan, createThumbnail(scan), null);
      setChildren(getElement("density"));
      dialog.showModal();
    }
    renderImages(scan);
  }

  function moveBy(offset) {
    const nextScan = sequence[sequence.indexOf(scan) + offset];
    if (nextScan) setState({ scan: nextScan.id });
  }

  function closeDialog(event) {
    event.preventDefault();
    setState({ scan: null, pair: null }, { replace: false });
  }

  getElement("previous-scan").onclick = () => moveBy(-1);
  getElement("next-scan").onclick = () => moveBy(1);
  getElement("close-detail").onclick = dialog.oncancel = closeDialog;
  dialog.onclose = (event) => !dialog.open && scan && closeDialog(event);  // Esc cannot be cancelled before a first click
  addShortcuts({ ...viewer.shortcuts, ArrowLeft: () => moveBy(-1), ArrowRight: () => moveBy(1) }, () => dialog.open);
  watchState(["scan", "pair"], renderScan);
}
