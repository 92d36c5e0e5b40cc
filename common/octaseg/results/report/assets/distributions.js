// Histograms of the included scans, split by a manifest column and by field size.

import { compareText, createHtml, createLabel, createSvg, formatNumber, formatTitle, setChildren, setOptions } from "octaseg/elements.js";
import { createBottomAxis, createScale } from "octaseg/plots.js";
import { getProtocol, groupBy } from "octaseg/ranking.js";
import { getCell, listColumns } from "octaseg/scan_list.js";
import { bindControl, watchState } from "octaseg/url_state.js";

const MAX_GROUP_COUNT = 12, WIDTH = 220;

function computeQuantile(sorted, fraction) {
  const position = (sorted.length - 1) * fraction, index = Math.floor(position);
  return sorted[index] + (sorted[Math.ceil(position)] - sorted[index]) * (position - index);
}

function createHistogramRow({ label, colourIndex, values }, x, binCount, height) {
  const [lower, median, upper] = [0.25, 0.5, 0.75].map((fraction) => computeQuantile(values, fraction));
  const counts = new Array(binCount).fill(0), binWidth = WIDTH / binCount;
  for (const value of values) counts[Math.floor(x(value) / binWidth)]++;
  const maxCount = Math.max(...counts);
  const bars = counts.map((count, i) => count && `M${i * binWidth + 0.5} ${height}v${-Math.max(1, (count * (height - 3)) / maxCount)}h${binWidth - 1}V${height}`);
  const summary = `${formatNumber(median)} (${formatNumber(lower)} to ${formatNumber(upper)}) · n\u00a0=\u00a0${values.length}`;
  return createHtml("div", { class: `group colour-${colourIndex % 6}` },
    createHtml("span", { class: "muted" }, label && createHtml("b", {}, `${label}: `), summary),
    createSvg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, "aria-hidden": true },
      createSvg("path", { class: "bar", d: bars.filter(Boolean).join("") }),
      createSvg("line", { class: "marker", x1: x(median), x2: x(median), y1: 0, y2: height })));
}

// One row for each group, on a common axis. Returns null if no scan has a value.
function createHistogram(measurement, groups, onclick) {
  const rows = groups
    .map(([label, scans], colourIndex) => {
      const values = Float64Array.from(scans.map((scan) => scan.values[measurement.column]).filter((value) => value != null)).sort();
      return { label, colourIndex, values };
    })
    .filter(({ values }) => values.length);
  if (!rows.length) return null;
  const x = createScale(rows.flatMap(({ values }) => [values[0], values.at(-1)]), 0, WIDTH);
  const binCount = Math.min(36, Math.max(12, Math.round(1.5 * Math.sqrt(Math.max(...rows.map(({ values }) => values.length))))));
  return createHtml("button", { class: "plot", title: measurement.description, "data-measurement": measurement.name, onclick },
    createHtml("h3", {}, formatTitle(measurement)),
    createHtml("div", { class: "groups" }, rows.map((row) => createHistogramRow(row, x, binCount, rows.length > 1 ? 30 : 60)),
      createSvg("svg", { viewBox: `0 0 ${WIDTH} 18`, "aria-hidden": true }, createBottomAxis(x, 0.5))));
}

// Fills `container`, and returns the function that draws the plots again. `onSelect` takes a clicked measurement.
export function createDistributions(container, study, scans, onSelect) {
  const countGroups = (getKey) => new Set(scans.filter((scan) => scan.isIncluded).map(getKey)).size;
  const columns = listColumns(scans).filter((column) => {
    const groupCount = countGroups((scan) => getCell(scan, column));
    return groupCount > 1 && groupCount <= MAX_GROUP_COUNT;
  });
  const split = setOptions(createHtml("select", { id: "split" }), [["", "no column"], ...columns.map((column) => [column, column])]);
  const byProtocol = createHtml("input", { type: "checkbox", id: "by-protocol" }), plots = createHtml("div", { class: "plots", id: "histograms" });
  const protocolLabel = createHtml("label", { class: "check" }, bindControl(byProtocol, "protocols", "true"), "and by field size and slab");
  const notice = createHtml("p", { class: "notice" }, "These plots pool different field sizes or slabs, whose densities are not comparable.");
  container.append(createHtml("div", { class: "controls" }, createLabel("Split by", bindControl(split, "split")), protocolLabel), notice, plots);

  function renderPlots() {
    const hasProtocols = countGroups(getProtocol) > 1;
    const getLabel = (scan) => [...new Set([split.value && getCell(scan, split.value), hasProtocols && byProtocol.checked && getProtocol(scan)])].filter(Boolean).join(" · ");
    const groups = [...groupBy(scans.filter((scan) => scan.isIncluded), getLabel)].sort(([first], [second]) => compareText(first, second));
    protocolLabel.hidden = !hasProtocols;
    notice.hidden = groups.every(([, group]) => new Set(group.map(getProtocol)).size === 1);
    setChildren(plots, study.measurements.map((measurement) => createHistogram(measurement, groups, () => onSelect(measurement))));
  }

  watchState(["split", "protocols"], renderPlots);
  return renderPlots;
}
