// The controls that search, filter and sort the scans.

import { compareText, createHtml, createLabel, formatName, setOptions } from "octaseg/elements.js";
import { groupBy } from "octaseg/ranking.js";
import { bindControl, getState, watchState } from "octaseg/url_state.js";

export const LIST_STATE_NAMES = ["search", "filter", "column", "value", "sort", "order"];
const FIELD_SIZE = "field size", EMPTY = "(empty)";

export const getCell = (scan, column) => (column === FIELD_SIZE ? scan.fieldSize : Object.hasOwn(scan.metadata, column) && scan.metadata[column]) || EMPTY;
export const listColumns = (scans) => [FIELD_SIZE, ...new Set(scans.flatMap((scan) => Object.keys(scan.metadata)))];

// A filter is [name, label, predicate].
export const listStandardFilters = (scans) => [
  ["flagged", "Flagged", (scan) => scan.flags.length],
  ["unflagged", "Not flagged", (scan) => !scan.flags.length && !scan.failure],
  ["corrected", "Corrected", (scan) => scan.isCorrected],
  ["accepted", "Accepted", (scan) => scan.reviewStatus === "accepted"],
  ["rejected", "Rejected", (scan) => scan.reviewStatus === "rejected"],
  ["disputed", "Graders disagree", (scan) => scan.isDisputed],
  ["excluded", "Excluded", (scan) => scan.isExcluded],
  ["failed", "Failed", (scan) => scan.failure],
  ...[...new Set(scans.flatMap((scan) => scan.flags))].sort().map((flag) => [`flag:${flag}`, `Flag: ${formatName(flag)}`, (scan) => scan.flags.includes(flag)]),
];

// Fills `container`. `selectScans` applies the controls; failed scans appear only in a search or under their filter.
export function createScanList(container, study, scans, filters) {
  const firstPage = { page: null }, createSelect = (id, options) => setOptions(createHtml("select", { id }), options);
  const search = createHtml("input", { type: "search", id: "search", placeholder: "any text" });
  const filter = createSelect("filter", []), value = createSelect("value", []);
  const column = createSelect("column", [["", "any column"], ...listColumns(scans).map((name) => [name, name])]);
  const sort = createSelect("sort", [["", "Trust"], ...study.measurements.map(({ name, label }) => [name, label]), ["name", "Name"]]);
  const order = createSelect("order", [["", "Lowest first"], ["descending", "Highest first"]]);
  const allFilters = [["", "All", (scan) => !scan.failure || search.value.trim()], ...filters];

  function updateCounts() {
    const counts = allFilters.map(([name, label, predicate]) => [name, label, scans.filter(name ? predicate : (scan) => !scan.failure).length]);
    const listedCounts = counts.filter(([name, , count]) => count || !name || name === getState("filter"));
    setOptions(filter, listedCounts.map(([name, label, count]) => [name, `${label} (${count})`]));
    filter.value = listedCounts.some(([name]) => name === getState("filter")) ? getState("filter") : "";
  }

  function updateValues() {
    const groups = column.value ? [...groupBy(scans.filter((scan) => !scan.failure), (scan) => getCell(scan, column.value))] : [];
    groups.sort(([first], [second]) => compareText(first, second));
    setOptions(value, [["", "any value"], ...groups.map(([cell, group]) => [cell, `${cell} (${group.length})`])]);
    value.value = groups.some(([cell]) => cell === getState("value")) ? getState("value") : "";
    value.disabled = !column.value;
  }

  function selectScans() {
    const query = search.value.trim().toLowerCase(), [, , predicate] = allFilters.find(([name]) => name === filter.value);
    const matchesQuery = (scan) => !query || [scan.name, ...Object.values(scan.metadata)].some((text) => text.toLowerCase().includes(query));
    const measurement = study.measurements.find(({ name }) => name === sort.value), sign = order.value ? -1 : 1;
    const getKey = (scan) => (measurement ? scan.values[measurement.column] : scan.rank) ?? null;
    return scans
      .filter((scan) => predicate(scan) && matchesQuery(scan) && (!value.value || getCell(scan, column.value) === value.value))
      .sort((first, second) => {
        if (sort.value === "name") return sign * compareText(first.name, second.name);
        const [x, y] = [getKey(first), getKey(second)];
        return x === null || y === null ? (x === null) - (y === null) : sign * (x - y) || 0;  // empty cells sort last
      });
  }

  watchState(["filter"], updateCounts);
  bindControl(column, "column", "", { ...firstPage, value: null });
  watchState(["column"], updateValues);
  for (const control of [search, filter, value, sort, order]) bindControl(control, control.id, "", firstPage);
  const labels = [["Find", search], ["Show", filter], ["Where", column], ["is", value], ["Sort by", sort], ["Order", order]];
  container.prepend(...(study.isMasked ? labels.slice(1, 2) : labels).map(([text, control]) => createLabel(text, control)));
  return { selectScans, updateCounts };
}

export function createStatusChips(scan) {
  const statuses = [scan.failure && "failed", scan.reviewStatus, scan.isDisputed && "disputed", scan.isCorrected && "corrected", scan.isExcluded && "excluded"];
  return statuses.filter(Boolean).map((status) => createHtml("span", { class: `chip ${status}` }, status));
}
