// The ETDRS grid, as an overlay on the scan and as a diagram with each sector's value.

import { createSvg, formatNumber, formatSign } from "octaseg/elements.js";

const COMPLETE_FRACTION = 0.98;  // a grid that is slightly off centre always loses a little of a sector
const convertToCartesian = (radius, degrees) => [Math.cos, Math.sin].map((project) => radius * project((degrees * Math.PI) / 180));

// Returns null if the fovea is unknown. Without a pixel spacing, the overlay marks only the fovea.
export function createGridOverlay(scan, radii) {
  if (!scan.fovea) return null;
  const spacing = scan.spacing ?? [1, 1], [height, width] = scan.shape.map((size, axis) => size * spacing[axis]);
  const [y, x] = scan.fovea.map((coordinate, axis) => (coordinate + 0.5) * spacing[axis]), arm = width / 80;
  const diagonals = [45, 135, 225, 315].map((degrees) => `M${convertToCartesian(radii[0], degrees)}L${convertToCartesian(radii[2], degrees)}`);
  return createSvg("svg", { class: "grid", "data-layer": "grid", viewBox: `${-x} ${-y} ${width} ${height}` },
    scan.spacing && [...radii.map((r) => createSvg("circle", { r })), createSvg("path", { d: diagonals.join("") })],
    createSvg("path", { d: `M${-arm} 0H${arm}M0 ${-arm}V${arm}` }));
}

// At most six characters, which is the width of a sector.
export const formatSectorValue = (value) => (value && Math.abs(value) < 0.01 ? formatSign(value.toExponential(1)) : value && value < 0.1 ? value.toFixed(4) : formatNumber(value));
export const formatCoverage = (fraction) => (fraction != null && fraction < COMPLETE_FRACTION ? `${Math.floor(100 * fraction)}%` : "");

// Oriented like the scan: nasal is on the right for a right eye. `getValue` and `getCoverage` take a sector's name.
export function createBullseye(laterality, getValue, getCoverage) {
  const [right, left] = { OD: ["nasal", "temporal"], OS: ["temporal", "nasal"] }[laterality] ?? [];
  const radii = [27, 74, 121];

  function createSector(name, tag, attributes, [x, y]) {
    const value = getValue(name), coverage = value === null ? "" : formatCoverage(getCoverage(name));
    return createSvg("g", { "data-sector": name, class: value === null ? "empty" : coverage && "partial" },
      createSvg(tag, attributes),
      createSvg("text", { class: "value", x, y: coverage ? y - 5 : y }, formatSectorValue(value)),
      coverage && createSvg("text", { class: "coverage", x, y: y + 8 }, coverage));
  }

  const elements = [createSector("central", "circle", { r: radii[0] }, [0, 0])];
  for (const [quadrant, degrees] of [[right, 0], ["inferior", 90], [left, 180], ["superior", 270]]) {
    const getPoint = (radius, offset = 0) => convertToCartesian(radius, degrees + offset);
    for (const [ring, inner, outer] of [["inner", radii[0], radii[1]], ["outer", radii[1], radii[2]]]) {
      const d = `M ${getPoint(inner, -45)} L ${getPoint(outer, -45)} A ${outer} ${outer} 0 0 1 ${getPoint(outer, 45)} ` +
        `L ${getPoint(inner, 45)} A ${inner} ${inner} 0 0 0 ${getPoint(inner, -45)}`;
      elements.push(createSector(`${ring}_${quadrant ?? "unknown"}`, "path", { d }, getPoint((inner + outer) / 2)));
    }
    const [x, y] = getPoint(radii[2] + 10);
    if (quadrant) elements.push(createSvg("text", { class: "quadrant", x, y }, quadrant[0].toUpperCase()));
  }
  elements.sort((first, second) => first.matches(".partial") - second.matches(".partial"));  // their outlines on top
  return createSvg("svg", { viewBox: "-138 -138 276 276" }, elements);
}
