"""Accept, reject and correct the scans of a study in the browser."""

import argparse
import signal
import threading
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="OUT", help="the output directory of octaseg analyze")
    parser.add_argument("--port", type=int, help="on 127.0.0.1 (default: the first free one from 8765)")
    parser.add_argument("--no_browser", action="store_true", help="only print the address")
    parser.add_argument("--grader", metavar="NAME", help="the name in the audit trail (default: the page asks)")
    parser.add_argument("--masked", action="store_true", help="hide names, groups and measurements, and shuffle")
    parser.add_argument(
        "--show_scan_images", action="store_true", help="show scans with a study_id, including any burnt-in name"
    )
    parser.add_argument(
        "--sources", nargs="+", type=Path, default=(), metavar="PATH", help="manifests or scan directories that moved"
    )
    parser.add_argument(
        "--export_labels",
        type=Path,
        metavar="DIRECTORY",
        help="instead of serving, write the corrected scans and a manifest for octaseg finetune",
    )


def run(args: argparse.Namespace) -> None:
    if args.export_labels:
        from ..results import open_study
        from ..review.label_export import MANIFEST, export_labels

        with open_study(args.results, sources=args.sources) as study:
            export = export_labels(study, args.export_labels.expanduser())
        print(f"{export.text}\nManifest: {args.export_labels / MANIFEST}")
        return

    import webbrowser

    from ..review.server import ReviewServer

    options = {name: getattr(args, name) for name in ("port", "grader", "show_scan_images", "sources")}
    server = ReviewServer(args.results, is_masked=args.masked, **options)
    if server.views.hides_scan_images:
        print("The study has study IDs, so its scans are hidden; --show_scan_images shows them.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # uvicorn raises the signal again once it has stopped
    print(
        f"Review {args.results} at\n\n    {server.access.url}\n\nEach action is saved at once. Ctrl+C stops.",
        flush=True,
    )
    if not args.no_browser:  # a text browser would block
        threading.Thread(target=webbrowser.open, args=[server.access.url], daemon=True).start()
    server.run()
