// The list of scans. Only the visible rows are in the DOM.

import { createHtml, formatNumber, getElement, setChildren } from "octaseg/elements.js";
import { describeConcern } from "octaseg/ranking.js";
import { LIST_STATE_NAMES, createScanList, createStatusChips, listStandardFilters } from "octaseg/scan_list.js";
import { getState, watchState } from "octaseg/url_state.js";

const ROW_HEIGHT = 48;

// The order is fixed until a control changes, so that a scan does not move away when it is decided or corrected.
export function createQueue(study, scans, { getDecision, showScan }) {
  const list = getElement("queue"), rows = getElement("queue-rows");
  const isUndecided = (scan) => !scan.failure && !getDecision(scan);
  const ownFilters = [
    ["undecided", "Not decided by me", isUndecided],
    ["my_accepted", "Accepted by me", (scan) => getDecision(scan)?.status === "accepted"],
    ["my_rejected", "Rejected by me", (scan) => getDecision(scan)?.status === "rejected"],
  ];
  const filters = study.isMasked ? ownFilters : [...ownFilters, ...listStandardFilters(scans)];
  const { selectScans, updateCounts } = createScanList(getElement("scan-controls"), study, scans, filters);
  let listedScans = [];
  const findIndex = () => listedScans.findIndex((scan) => scan.id === getState("scan"));

  function createRow(scan, index) {
    const decision = getDecision(scan), measurement = study.measurements.find(({ name }) => name === getState("sort"));
    const value = measurement && `${formatNumber(scan.values[measurement.column])} ${measurement.unit}`;
    const concern = decision?.reason || describeConcern(scan), isSelected = scan.id === getState("scan");
    const description = [value, concern || (!study.isMasked && "no problem detected"), scan.fieldSize].filter(Boolean).join(" · ");
    const attributes = { role: "option", "aria-selected": String(isSelected), "aria-posinset": index + 1, "aria-setsize": listedScans.length };
    return createHtml("div", { class: "row", id: `row-${scan.id}`, "data-id": scan.id, title: `${scan.name}\n${description}`, style: `top: ${index * ROW_HEIGHT}px`, ...attributes },
      createHtml("div", { class: "title" }, createHtml("span", { class: "name" }, createHtml("bdi", {}, scan.name)),
        createStatusChips({ ...scan, reviewStatus: scan.isDisputed ? "" : decision?.status ?? scan.reviewStatus })),
      createHtml("div", { class: concern ? "concern" : "muted" }, description));
  }

  function renderRows() {
    const start = Math.floor(list.scrollTop / ROW_HEIGHT), visibleScans = listedScans.slice(start, start + Math.ceil(innerHeight / ROW_HEIGHT) + 1);
    rows.style.height = `${listedScans.length * ROW_HEIGHT}px`;
    setChildren(rows, listedScans.length ? visibleScans.map((scan, i) => createRow(scan, start + i)) : createHtml("p", { class: "row muted" }, "No scans match"));
  }

  function revealCurrentRow() {
    const top = Math.max(0, findIndex()) * ROW_HEIGHT;
    rows.style.height = `${listedScans.length * ROW_HEIGHT}px`;
    list.scrollTop = Math.min(top - ROW_HEIGHT, Math.max(list.scrollTop, top + 3 * ROW_HEIGHT - list.clientHeight));
    list.setAttribute("aria-activedescendant", `row-${getState("scan")}`);
    renderRows();
  }

  // The undecided scans after the current one, continuing from the start.
  function listUndecidedScans() {
    const index = findIndex();
    return [...listedScans.slice(index + 1), ...listedScans.slice(0, Math.max(0, index))].filter(isUndecided);
  }

  watchState(LIST_STATE_NAMES, () => (listedScans = selectScans()));
  watchState([...LIST_STATE_NAMES, "scan"], revealCurrentRow);
  list.onscroll = renderRows;
  new ResizeObserver(revealCurrentRow).observe(list);
  rows.onpointerdown = ({ target }) => target.closest("[data-id]") && showScan(target.closest("[data-id]").dataset.id);
  return {
    renderRows,
    updateCounts: () => getElement("filter").matches(":focus") || updateCounts(),  // that would close the open menu
    listUndecidedScans,
    getFirstScan: () => (getState("sort") ? null : listedScans.find(isUndecided)) ?? listedScans[0],
    getNeighbour: (offset) => listedScans[Math.max(findIndex(), -1) + offset],
    formatPosition: () => (findIndex() < 0 ? "" : `${findIndex() + 1} of ${listedScans.length}`),
  };
}
