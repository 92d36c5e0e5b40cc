// DOM construction and text formatting. Strings are appended as text nodes, so no name is parsed as markup.

export const getElement = (id) => document.getElementById(id);

// A function is added as the listener that its name states (`onclick`); false, null and undefined are omitted.
function populateElement(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name === "style") element.style.cssText = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  setChildren(element, ...children);
  return element;
}

export const setChildren = (element, ...children) => element.replaceChildren(...children.flat().filter((child) => child || child === 0));
export const createHtml = (tag, ...content) => populateElement(document.createElement(tag), ...content);
export const createSvg = (tag, ...content) => populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), ...content);
export const createLabel = (text, control) => createHtml("label", {}, createHtml("span", {}, text), control);

// `options` contains [value, label].
export function setOptions(select, options) {
  setChildren(select, options.map(([value, label]) => new Option(label, value)));
  return select;
}

export function createTable(headings, rows) {
  const createRow = (tag, cells) => createHtml("tr", {}, cells.map((cell) => createHtml(tag, {}, cell)));
  return createHtml("table", {}, createHtml("thead", {}, createRow("th", headings)), createHtml("tbody", {}, rows.map((row) => createRow("td", row))));
}

export function formatNumber(value) {
  if (value == null) return "–";
  const digitCount = value >= 1 && value < 2 ? 4 : 3;  // tortuosity and fractal dimension differ in the third decimal
  return formatSign(value === 0 ? "0" : Math.abs(value) >= 999.5 ? value.toFixed(0) : value.toPrecision(digitCount));
}

export const formatSign = (value) => String(value).replace(/^-/, "−");
export const formatName = (name) => name.replaceAll("_", " ");
export const formatTitle = (measurement) => measurement.label + (measurement.unit ? ` (${measurement.unit})` : "");
export const compareText = new Intl.Collator(undefined, { numeric: true }).compare;
