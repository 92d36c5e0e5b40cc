// The review application's entry point. It connects the views to the URL, the cache and the outbox.

import { RequestError, fetchJson, launch, sendRequest, showDialog, showToast } from "octaseg/api.js";
import { createDecisionPanel } from "octaseg/decisions.js";
import { createDetailPanel } from "octaseg/details.js";
import { createDrawing } from "octaseg/drawing.js";
import { getElement } from "octaseg/elements.js";
import { createOutbox } from "octaseg/outbox.js";
import { createQueue } from "octaseg/queue.js";
import { rankScans } from "octaseg/ranking.js";
import { createScanCache } from "octaseg/scan_cache.js";
import { LIST_STATE_NAMES } from "octaseg/scan_list.js";
import { addShortcuts } from "octaseg/shortcuts.js";
import { createSummary } from "octaseg/summary.js";
import { createToolBar } from "octaseg/tools.js";
import { getState, setState, watchState } from "octaseg/url_state.js";
import { createViewer } from "octaseg/viewer.js";

const PREFETCH_COUNT = 3, POLL_MILLISECONDS = 4000, GRADER_KEY = "octaseg:grader";
const hasOpenDialog = () => document.querySelector("dialog[open]") !== null;

// A tab keeps its grader, and a new tab asks again: two graders can share a computer.
async function askForGrader() {
  const input = Object.assign(getElement("grader-name"), { value: localStorage.getItem(GRADER_KEY) ?? "" });
  do await showDialog(getElement("grader-dialog"));
  while (!input.value.trim());
  for (const storage of [sessionStorage, localStorage]) storage.setItem(GRADER_KEY, input.value.trim());
  return input.value.trim();
}

const grader = launch.grader ?? sessionStorage.getItem(GRADER_KEY) ?? (await askForGrader());
const { study, scans } = await fetchJson("study", { grader });
const scansById = new Map(scans.map((scan) => [scan.id, scan])), cache = createScanCache(grader);
if (study.isMasked) scans.forEach((scan, index) => Object.assign(scan, { name: `Scan ${index + 1}`, rank: index }));
else rankScans(scans);

// What is on the screen. Every action applies to it, so none can reach a scan that has not been seen.
let displayedView = null;
const getView = () => (displayedView?.scan.id === getState("scan") ? displayedView : null);
const isSummaryOpen = () => getState("view") === "summary" && !study.isMasked;
const moveTo = (scan) => scan && showScan(scan.id);

function showScan(id) {
  const leavesFoveaTool = getState("tool") === "fovea" && id !== getState("scan");  // or an arrow key would move the next fovea
  setState({ scan: id, view: null, ...(leavesFoveaTool && { tool: null }) }, { replace: false });
}

function getDecision(scan) {
  const pendingChange = outbox.listPendingChanges(scan.id).findLast((change) => change.kind === "decision");
  if (pendingChange) return pendingChange.status ? pendingChange : null;
  return Object.hasOwn(scan.decisions, grader) ? scan.decisions[grader] : null;
}

function moveOn() {
  const [nextScan] = queue.listUndecidedScans();
  if (nextScan ?? queue.getNeighbour(1)) moveTo(nextScan ?? queue.getNeighbour(1));
  else showToast("You have decided every scan in this list.");
}

const outbox = createOutbox(grader, { onDetail: applyDetail, onDiscard: renderScan, onUpdate: renderStatus, showScan });
const { submit, listPendingChanges } = outbox;
const queue = createQueue(study, scans, { getDecision, showScan });
const tools = createToolBar(() => displayedView?.detail, (change, label) => getView() && submit(getView().version, change, label));
const viewer = createViewer(getElement("viewer"), study, { initiallyHidden: ["grid"], canPan: (event) => event.button !== 0 || !tools.getTool() });
const drawing = createDrawing(viewer, { getTool: tools.getTool, getView, listPendingChanges, submit });
const decisions = createDecisionPanel(grader, { getView, getDecision, submit, moveOn, isDrawing: drawing.isDrawing });
const showDetails = createDetailPanel(study, submit);
const renderSummary = createSummary(study, scans, ({ name }) => {
  setState({ sort: name, view: null }, { replace: false });
  showFirstScan();
});

function showFirstScan() {
  if (queue.getFirstScan()) setState({ scan: queue.getFirstScan().id });
}

function renderStatus() {
  const reviewableScans = scans.filter((scan) => !scan.failure), decidedCount = reviewableScans.filter(getDecision).length;
  getElement("progress").value = decidedCount / Math.max(1, reviewableScans.length);
  getElement("progress-text").textContent = `${decidedCount} of ${reviewableScans.length} decided`;
  for (const component of [decisions, drawing]) component.render();
  queue.renderRows();
  if (!outbox.isBusy()) queue.updateCounts();
}

async function renderScan() {
  const scan = scansById.get(getState("scan"));
  if (!scan) return showFirstScan();
  getElement("viewer").classList.toggle("loading", !getView());
  const { detail, overlay, image, notice } = await cache.load(scan.id);
  if (scan.id !== getState("scan")) return;
  const version = { scan_id: scan.id, revision: detail.revision, model_digest: detail.modelDigest };
  displayedView = { scan: updateScan(detail.scan, detail.revision), detail, version, layerNames: Object.keys(overlay?.layers ?? {}) };
  viewer.showScan(scan, image, overlay);
  getElement("viewer").classList.remove("loading");
  Object.assign(getElement("detail-name"), { textContent: scan.name, title: scan.name });
  getElement("image-notice").hidden = !notice;
  getElement("image-notice").firstChild.textContent = notice;
  getElement("show-images").hidden = !study.hidesScanImages || study.isMasked;
  showDetails(displayedView);
  for (const component of [tools, decisions, drawing]) component.render();
  prefetchScans(scan);
}

// One at a time, so that a save never waits behind several.
async function prefetchScans(currentScan) {
  const upcomingScans = new Set([...queue.listUndecidedScans().slice(0, PREFETCH_COUNT), queue.getNeighbour(1)]);
  for (const scan of upcomingScans) if (scan && getState("scan") === currentScan.id) await cache.load(scan.id).catch(() => null);
}

// A response can be overtaken by a later one.
function updateScan(fields, revision) {
  const scan = scansById.get(fields.id);
  return revision < scan.knownRevision ? scan : Object.assign(scan, fields, { knownRevision: revision });
}

async function applyDetail(detail) {
  updateScan(detail.scan, detail.revision);
  await cache.updateDetail(detail);
  if (detail.scan.id === getState("scan")) await renderScan();
  if (isSummaryOpen()) renderSummary();
}

// Shows the work of other tabs, graders and commands.
async function pollChanges() {
  const changes = await fetchJson("changes", { grader, revision: study.revision });
  if (drawing.isDrawing() || hasOpenDialog()) return;
  if (changes.commandCount !== study.commandCount) return location.reload();
  study.revision = changes.revision;
  for (const fields of changes.scans.filter(({ id }) => scansById.has(id))) {
    updateScan(fields, changes.revision);
    const isOutdated = cache.has(fields.id) && (await cache.load(fields.id)).detail.revision < fields.revision;
    if (isOutdated) await applyDetail(await fetchJson(`scans/${fields.id}`, { grader }));
  }
  if (changes.scans.length) renderStatus();
  if (changes.scans.length && isSummaryOpen()) renderSummary();
}

function renderView() {
  [getElement("scans").hidden, getElement("summary").hidden] = [isSummaryOpen(), !isSummaryOpen()];
  for (const name of study.isMasked ? [] : ["scans", "summary"]) getElement(`show-${name}`).ariaCurrent = String(!getElement(name).hidden);
  if (isSummaryOpen()) renderSummary();
}

const clickHandlers = {
  "show-scans": () => setState({ view: null }, { replace: false }),
  "show-summary": () => setState({ view: "summary" }, { replace: false }),
  "show-help": () => showDialog(getElement("help-dialog")),
  "previous-scan": () => moveTo(queue.getNeighbour(-1)),
  "next-scan": () => moveTo(queue.getNeighbour(1)),
  undo: outbox.undo,
  redo: outbox.redo,
  grader: async () => (await askForGrader()) !== grader && (setState({ scan: null }), location.reload()),
  "show-images": () => sendRequest("show_scan_images", {}).then(() => location.reload()),
};
for (const [id, handler] of Object.entries(clickHandlers)) getElement(id)?.addEventListener("click", handler);
const handleArrow = (rowOffset, columnOffset) => () => drawing.nudgeFovea(rowOffset, columnOffset) || moveTo(queue.getNeighbour(rowOffset + columnOffset));
addShortcuts({
  ...viewer.shortcuts, ...tools.shortcuts, ...drawing.shortcuts, ...decisions.shortcuts,
  ArrowLeft: handleArrow(0, -1), ArrowRight: handleArrow(0, 1), ArrowUp: handleArrow(-1, 0), ArrowDown: handleArrow(1, 0),
  "Control+z": () => drawing.removeLastPoint() || outbox.undo(), "Control+Shift+z": outbox.redo, "Control+y": outbox.redo,
  "/": () => getElement("search")?.focus(),
  "?": clickHandlers["show-help"],
}, () => !hasOpenDialog() && !isSummaryOpen());
// Enter and Esc leave a field, so that the shortcuts work again.
getElement("scans").addEventListener("keyup", ({ key, target }) => ["Enter", "Escape"].includes(key) && target.matches("input, select") && target.blur());
getElement("scan-controls").addEventListener("input", showFirstScan);
addEventListener("unhandledrejection", ({ reason }) => reason instanceof RequestError && showToast(reason.message));

Object.assign(getElement("grader"), { textContent: grader, disabled: launch.grader !== null });
getElement("simulated").hidden = !study.isSimulated;
watchState(["view"], renderView);
watchState(["scan"], renderScan);
watchState([...LIST_STATE_NAMES, "scan"], () => (getElement("detail-position").textContent = queue.formatPosition()));
outbox.start();

(async function pollForever() {
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  try {
    if (!document.hidden) await pollChanges();
  } finally {
    pollForever();
  }
})();
