// The views of one scan's concerns, values and sectors. A measurement's `column` and `sectors` index `scan.values`.

import { MAX_DENSITY, createDensityMap } from "octaseg/density_map.js";
import { createHtml, formatName, formatNumber, formatTitle, setChildren, setOptions } from "octaseg/elements.js";
import { createBullseye, formatCoverage } from "octaseg/etdrs.js";
import { getLayerStyle } from "octaseg/layers.js";
import { describeConcern } from "octaseg/ranking.js";
import { bindControl, watchState } from "octaseg/url_state.js";

const createList = (attributes, texts) => texts.length > 0 && createHtml("ul", attributes, texts.map((text) => createHtml("li", {}, text)));

export function createConcernList(scan) {
  const reasons = scan.reasons.length ? scan.reasons : scan.hasMissingValues ? scan.notes : [describeConcern(scan)];
  const rejection = scan.reviewStatus === "rejected" && `rejected in review: ${scan.reviewReason}`;
  return createList({ id: "detail-reasons", class: "notice" }, [rejection, ...reasons].filter(Boolean));
}

export const createNoteList = (scan) => createList({ id: "detail-notes", class: "muted" }, scan.hasMissingValues && !scan.reasons.length ? [] : scan.notes);
export const formatMetadata = (scan) => Object.entries(scan.metadata).map(([name, value]) => `${name}: ${value}`).join(" · ");

// Values that differ from those of `previousScan` are highlighted.
export function createValueTable(study, scan, previousScan = scan) {
  return createHtml("table", { id: "detail-values" }, study.measurements.map(({ name, description, label, column, unit }) => {
    const [text, previousText] = [scan, previousScan].map(({ values }) => formatNumber(values[column]));
    return createHtml("tr", { title: description, "data-measurement": name, class: text !== previousText && "changed" },
      createHtml("td", {}, label), createHtml("td", { class: "number" }, text), createHtml("td", { class: "muted" }, unit));
  }));
}

// Fills `container`, and returns the function that shows a scan in it.
export function createSectorPanel(container, study) {
  const measurements = study.measurements.filter((measurement) => Object.keys(measurement.sectors).length);
  const select = createHtml("select", { id: "sector-measurement", "aria-label": "Measurement shown in the sectors", hidden: !measurements.length });
  const diagram = createHtml("div", { id: "bullseye" });
  let scan = null;

  function renderSectors() {
    if (!scan) return;
    const { sectors } = measurements[select.selectedIndex] ?? {};
    if (!(sectors && scan.fovea && scan.spacing)) {
      return setChildren(diagram, createHtml("p", { class: "muted" }, "Sectors need a vessel mask, a field size, and a FAZ or a fovea position."));
    }
    const getValue = (sector) => scan.values[sectors[sector]] ?? null, getCoverage = (sector) => scan.values[study.coverageColumns[sector]];
    const formatRing = (ring) => {
      const coverage = getValue(ring) !== null && formatCoverage(getCoverage(ring));
      return `${formatName(ring)} ${formatNumber(getValue(ring))}${coverage ? ` (${coverage})` : ""}`;
    };
    const bullseye = createBullseye(scan.laterality, getValue, getCoverage);
    setChildren(diagram, bullseye, createHtml("p", { class: "muted" }, ["inner_ring", "outer_ring"].map(formatRing).join(" · ")),
      bullseye.querySelector(".partial") && createHtml("p", { class: "muted" }, "Only the stated percentage of a dashed sector was measured."));
  }

  setOptions(select, measurements.map((measurement) => [measurement.name, formatTitle(measurement)]));
  container.append(bindControl(select, "sectors", measurements[0]?.name ?? ""), diagram);
  watchState(["sectors"], renderSectors);
  return function showSectors(nextScan) {
    scan = nextScan;
    renderSectors();
  };
}

export function createDensityPanel(scan, overlay) {
  const target = Object.keys(MAX_DENSITY).find((name) => overlay?.layers[name]);
  if (!target) return [];
  return [createHtml("h3", {}, `Local area density: ${getLayerStyle(target, []).label.toLowerCase()}`), ...createDensityMap(scan, overlay, target)];
}
