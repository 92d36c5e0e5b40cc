// The report's entry point.

import { initializeDetailDialog } from "octaseg/detail.js";
import { createDistributions } from "octaseg/distributions.js";
import { getElement } from "octaseg/elements.js";
import { createGallery } from "octaseg/gallery.js";
import { rankScans } from "octaseg/ranking.js";
import { initializeRepeatability } from "octaseg/repeatability.js";
import { setState } from "octaseg/url_state.js";

const LARGE_SCAN_COUNT = 500;
const [study, scans] = ["study-data", "scan-data"].map((id) => JSON.parse(getElement(id).textContent));

function goToSection(id) {
  const section = Object.assign(getElement(id), { tabIndex: -1 });
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

rankScans(scans);
const gallery = createGallery(study, scans);
createDistributions(getElement("distributions"), study, scans, ({ name }) => {
  setState({ sort: name, page: null }, { replace: false });
  goToSection("scans");
});
initializeDetailDialog(study, scans, gallery);

// The fragment holds the page's state, so a link to a section must not replace it.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    goToSection(link.hash.slice(1));
  };
}

// The plots of a large study are far below the first screen, and would delay it.
if (scans.length > LARGE_SCAN_COUNT) await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
if (getElement("repeatability")) initializeRepeatability(study, scans);
