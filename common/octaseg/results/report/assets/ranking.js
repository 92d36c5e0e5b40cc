// The order of trustworthiness, and the reason for each scan's position in it.

const LOW_QUALITY_FRACTION = 0.1, MIN_PEER_COUNT = 10, MIN_UNGRADABLE_PERCENT = 3, FLAGGED_OFFSET = -1000;
const getGradableFraction = (scan) => scan.values[1];
const getQuality = (scan) => scan.values[0] ?? -1;
export const getProtocol = (scan) => [scan.fieldSize || "unknown size", scan.metadata.slab].filter(Boolean).join(", ");

export function groupBy(items, getKey) {
  const groups = new Map();
  for (const item of items) (groups.get(getKey(item)) ?? groups.set(getKey(item), []).get(getKey(item))).push(item);
  return groups;
}

export function describeConcern(scan) {
  if (scan.failure || scan.flags.length) return scan.failure || scan.reasons.join("; ");
  if (scan.hasMissingValues) return scan.notes.join("; ") || "some values are missing";
  const ungradablePercent = Math.round(100 * (1 - (getGradableFraction(scan) ?? 1)));
  return [
    ungradablePercent >= MIN_UNGRADABLE_PERCENT && `${ungradablePercent}% is not gradable`,
    scan.hasLowQuality && `among the lowest 10% in quality (${getProtocol(scan)})`,
  ].filter(Boolean).join("; ");
}

// Sets `rank` and `hasLowQuality`. Flagged scans come first, then those with missing values, then the others by their
// quality among the scans of the same field size and slab, because scores differ between protocols.
export function rankScans(scans) {
  for (const peers of groupBy(scans.filter((scan) => !scan.failure), getProtocol).values()) {
    peers.sort((first, second) => getQuality(first) - getQuality(second)).forEach((scan, index) => {
      const fraction = (index + 0.5) / peers.length;
      scan.hasLowQuality = peers.length >= MIN_PEER_COUNT && fraction < LOW_QUALITY_FRACTION && getQuality(scan) < getQuality(peers.at(-1));
      scan.rank = scan.flags.length ? getQuality(scan) + FLAGGED_OFFSET : fraction + !scan.hasMissingValues;
    });
  }
  for (const scan of scans) if (scan.failure) scan.rank = -Infinity;
}
