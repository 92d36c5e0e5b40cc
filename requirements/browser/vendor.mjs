// Copies the published builds and their licences into the Python package, unchanged.

import { cpSync } from "node:fs";
import { resolve } from "node:path";

const DESTINATIONS = {
  "@panzoom/panzoom/dist/panzoom.es.js": "results/report/assets/vendor/panzoom.js",
  "@panzoom/panzoom/MIT-License.txt": "results/report/assets/vendor/panzoom.LICENSE",
  "konva/konva.min.js": "review/assets/vendor/konva.js",
  "konva/LICENSE": "review/assets/vendor/konva.LICENSE",
};

for (const [source, destination] of Object.entries(DESTINATIONS)) {
  cpSync(resolve(import.meta.dirname, "node_modules", source), resolve(import.meta.dirname, "../../common/octaseg", destination));
}
