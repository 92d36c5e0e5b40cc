// The report's Bland-Altman plots.

import { createHtml, createSvg, formatName, formatNumber, formatSign, formatTitle, getElement, setChildren, setOptions } from "octaseg/elements.js";
import { createBottomAxis, createScale } from "octaseg/plots.js";
import { groupBy } from "octaseg/ranking.js";
import { bindControl, setState, watchState } from "octaseg/url_state.js";

const MAX_PAIRS_PER_SCAN = 20;  // the number of pairs is otherwise quadratic in the size of a group
const CLICK_RADIUS = 12;
const findMinimum = (items, getKey) => items.reduce((best, item) => (getKey(item) < getKey(best) ? item : best));

// `agreement` is a row of repeatability.csv.
function createBlandAltmanPlot(measurement, region, agreement, pairs) {
  const limit = agreement.limit_of_agreement, [left, right, baseline] = [44, 280, 140];
  const x = createScale(pairs.map(({ mean }) => mean), left, right);
  const y = createScale([...pairs.map(({ difference }) => difference), -limit, limit], baseline, 0);
  const cov = agreement.cov_percent === null ? "–" : `${agreement.cov_percent.toFixed(1)}%`;
  const highlight = createSvg("circle", { class: "highlight", r: 4, hidden: true });
  const svg = createSvg("svg", { viewBox: `0 0 ${right} 170`, role: "img", "aria-label": "Bland-Altman plot" },
    createBottomAxis(x, baseline),
    createSvg("text", { x: (left + right) / 2, y: 168, "text-anchor": "middle" }, "mean of a pair"),
    createSvg("text", { transform: `translate(4 ${baseline / 2}) rotate(-90)`, "text-anchor": "middle" }, "difference"),
    y.ticks.map((tick) => createSvg("text", { x: left - 5, y: y(tick) + 3, "text-anchor": "end" }, formatSign(tick))),
    // A single path with round line caps renders faster than thousands of circles.
    createSvg("path", { class: "points", d: pairs.map(({ mean, difference }) => `M${x(mean)} ${y(difference)}h0`).join("") }),
    [["marker", 0], ["limit", -limit], ["limit", limit]].map(([className, value]) =>
      createSvg("line", { class: className, x1: left, x2: right, y1: y(value), y2: y(value) })),
    highlight);

  function findPairAt({ clientX, clientY }) {
    const point = new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
    const getDistance = ({ mean, difference }) => Math.hypot(x(mean) - point.x, y(difference) - point.y);
    const pair = findMinimum(pairs, getDistance);
    return getDistance(pair) < CLICK_RADIUS ? pair : null;
  }

  function highlightPair(event) {
    const pair = findPairAt(event);
    highlight.toggleAttribute("hidden", !pair);
    if (pair) highlight.setAttribute("transform", `translate(${x(pair.mean)} ${y(pair.difference)})`);
  }

  function openPair(event) {
    const isKeyboard = event.detail === 0, pair = isKeyboard ? findMinimum(pairs, ({ difference }) => -Math.abs(difference)) : findPairAt(event);
    if (pair) setState({ pair: `${pair.first.id},${pair.second.id}`, scan: pair.first.id }, { replace: false });
  }

  return createHtml("button", { class: "plot", "data-measurement": measurement.name, onclick: openPair, onpointermove: highlightPair },
    createHtml("h3", { title: measurement.description }, formatTitle(measurement), region && `, ${formatName(region)}`),
    createHtml("span", {}, `CoV ${cov} · ICC ${agreement.icc?.toFixed(2) ?? "–"}`),
    createHtml("span", { class: "muted" }, `limits ±${formatNumber(limit)} · ${agreement.scans} scans in ${agreement.groups} sets`),
    svg);
}

export function initializeRepeatability(study, scans) {
  const groups = [...groupBy(scans.filter((scan) => scan.repeatGroup !== null), (scan) => scan.repeatGroup).values()];
  const getColumn = (measurement, sector) => (sector ? measurement.sectors[sector] : measurement.column);
  const sectors = study.sectors.filter((sector) => study.measurements.some((measurement) => study.repeatability[getColumn(measurement, sector)]));
  const select = setOptions(getElement("repeat-region"), [["", "whole scan"], ...sectors.map((sector) => [sector, formatName(sector)])]);

  const listPairs = (column) => groups.map((group) => group.filter((scan) => scan.values[column] !== null)).flatMap((group) =>
    group.flatMap((first, i) => group.slice(i + 1, i + 1 + MAX_PAIRS_PER_SCAN).map((second) => (
      { first, second, mean: (first.values[column] + second.values[column]) / 2, difference: second.values[column] - first.values[column] }))));

  bindControl(select, "region");
  watchState(["region"], () => setChildren(getElement("agreement"), study.measurements.map((measurement) => {
    const column = getColumn(measurement, select.value), agreement = study.repeatability[column];
    return agreement && createBlandAltmanPlot(measurement, select.value, agreement, listPairs(column));
  })));
}
