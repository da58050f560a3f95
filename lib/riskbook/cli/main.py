"""The command-line interface. Each command's module is imported lazily, so that `--help` loads no numerical library."""

import argparse
import atexit
import errno
import gc
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from riskbook.compute.startup import GC_THRESHOLD
from riskbook.errors import UserError

HINTS_BY_ERRNO = dict.fromkeys(
    (errno.ENOSPC, errno.EDQUOT, errno.EFBIG), ". Completed work is saved; free disk space and rerun the command."
) | {errno.EACCES: ". If another program has it open, close it and rerun the command."}
PUBLIC_COHORTS = ("snubh", "duke", "mi", "heart", "hcc", "cervical", "pbc", "nhefs", "opt", "rotterdam", "gbsg", "mgus")
READER_OPTIONS = {
    "sheet": "the workbook's sheet",
    "header": "the row that holds the column names, two such as 1-2, or none",
    "separator": "the character between fields",
    "decimal": "the decimal mark",
    "encoding": "the text encoding, if not UTF-8",
}


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected an integer of at least 1, got {text!r}")
    return int(text)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="riskbook", description="An executable paper for clinical risk prediction.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, description: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=description, description=description)

    run_parser = add_command("run", "run what is stale and write the paper")
    run_parser.add_argument(
        "study", nargs="?", default="lymphedema", help="a study file, lymphedema (the default) or alnm"
    )
    run_parser.add_argument("--out", type=Path, metavar="DIR", help="the run directory (default: outputs/NAME)")

    batch_parser = add_command("batch", "run each study at each seed, and write the synthesis")
    batch_parser.add_argument(
        "studies", nargs="+", metavar="STUDY", help="a study file, or a directory of finished results"
    )
    batch_parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    batch_parser.add_argument(
        "--seeds",
        type=_parse_positive_integer,
        default=1,
        metavar="N",
        help="consecutive seeds, starting at each study's own (default: 1)",
    )

    for subparser in (run_parser, batch_parser):
        add_option = subparser.add_argument
        add_option("--budget", choices=["smoke", "quick", "paper"], help="how much to compute (default: quick)")
        add_option("--only", metavar="NOTEBOOK", help="one notebook, by number or name, and its stale ancestors")
        add_option("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for this run only")
        add_option(
            "--jobs", type=_parse_positive_integer, metavar="N", help="processes to fit with (default: every core)"
        )
        add_option("--scheduler", metavar="ADDRESS", help="a Dask scheduler to send the fits, and patients' rows, to")
        add_option("--force", action="store_true", help="also run up-to-date notebooks; cached fits are reused")

    add_command("status", "list which notebooks are fresh, and why the others are stale").add_argument(
        "run_directory", type=Path, metavar="DIR"
    )

    init_parser = add_command("init", "draft a study file for a table")
    init_parser.add_argument("data", type=Path, metavar="DATA")
    init_parser.add_argument("--outcome", required=True, metavar="COLUMN")
    init_parser.add_argument("--event", metavar="VALUE", help="the outcome's value that is the event")
    init_parser.add_argument("--out", type=Path, metavar="DIR")

    edit_parser = add_command("edit", "copy one notebook beside a study file, to change it")
    edit_parser.add_argument("study", metavar="STUDY")
    edit_parser.add_argument("notebook", metavar="NOTEBOOK", help="its number or name")

    check_parser = add_command("check", "read and audit a cohort without fitting anything")
    check_parser.add_argument("study", metavar="STUDY")
    check_parser.add_argument("--json", action="store_true")

    for subparser in (run_parser, batch_parser, edit_parser, check_parser):
        subparser.add_argument("--book", choices=["compendium", "model"], help="override the study file's book")

    prepare_parser = add_command("prepare", "turn a public cohort's files into a tidy table and a study file")
    prepare_parser.add_argument("cohort", choices=PUBLIC_COHORTS)
    prepare_parser.add_argument(
        "files", type=Path, nargs="*", metavar="FILE", help="or their directory; the last six need none"
    )
    prepare_parser.add_argument("--out", type=Path, required=True, metavar="DIR")

    predict_parser = add_command("predict", "predict the risk of each row of a table with a stored model")
    validate_parser = add_command("validate", "externally validate a model on another cohort, and write the paper")
    for subparser in (predict_parser, validate_parser):
        subparser.add_argument("model_path", type=Path, metavar="MODEL", help="a run directory, or an equation file")
        subparser.add_argument("data", type=Path, metavar="DATA", help="a table, or a study file that names one")
        subparser.add_argument(
            "--accept",
            action="append",
            default=[],
            metavar="COLUMN",
            help="continue although this column fails an input check",
        )
        subparser.add_argument("--model", choices=["risk_model", "ccirm"], default="risk_model")
    predict_parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .csv or .xlsx file")
    predict_parser.add_argument("--explain", action="store_true", help="add each patient's leading reasons")
    validate_parser.add_argument("--out", type=Path, required=True, metavar="DIR")

    for subparser in (init_parser, predict_parser, validate_parser):
        for name, help_text in READER_OPTIONS.items():
            subparser.add_argument(f"--{name}", help=help_text)
    return parser


def _dispatch_command(arguments: argparse.Namespace) -> None:
    reader_options = {name: value for name in READER_OPTIONS if (value := getattr(arguments, name, None)) is not None}
    match arguments.command:
        case "run" | "batch":
            from riskbook.cli.batch import run_batch
            from riskbook.cli.jobs import parse_overrides
            from riskbook.cli.run import run_study

            options = {name: getattr(arguments, name) for name in ("only", "jobs", "force", "scheduler", "book")}
            options["overrides"] = parse_overrides(arguments.set, arguments.budget)
            if arguments.command == "run":
                run_study(arguments.study, arguments.out, **options)
            else:
                run_batch(arguments.studies, arguments.out, arguments.seeds, **options)
        case "status":
            from riskbook.cli.status import print_status

            print_status(arguments.run_directory)
        case "init":
            from riskbook.cli.init import draft_study_file

            draft_study_file(arguments.data, arguments.outcome, arguments.out, arguments.event, reader_options)
        case "edit":
            from riskbook.cli.edit import copy_notebook

            copy_notebook(arguments.study, arguments.notebook, arguments.book)
        case "check":
            from riskbook.cli.check import check_study

            check_study(arguments.study, arguments.json, arguments.book)
        case "prepare":
            from riskbook.cli.prepare import prepare_public_cohort

            prepare_public_cohort(arguments.cohort, arguments.files, arguments.out)
        case "predict":
            from riskbook.cli.predict import predict_to_file

            predict_to_file(
                arguments.model_path,
                arguments.data,
                arguments.out,
                arguments.model,
                arguments.explain,
                reader_options,
                arguments.accept,
            )
        case "validate":
            from riskbook.cli.validate import run_validation

            run_validation(
                arguments.model_path, arguments.data, arguments.out, arguments.model, reader_options, arguments.accept
            )


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` and return its exit code: 0, 2 for a UserError or OSError, or 130 if interrupted."""
    # If JupyterLab installed this module, jsonschema imports it, which takes over 1 s. No notebook needs its grammar.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # on Windows, a redirected stream's code page lacks most of Unicode
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # skip the garbage collection of every imported object at exit
    try:
        _dispatch_command(_build_parser().parse_args(argv))
    except (UserError, OSError) as error:
        print(f"riskbook: {error}{HINTS_BY_ERRNO.get(getattr(error, 'errno', 0), '')}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("riskbook: interrupted. Completed fits are cached; rerun the command to resume.", file=sys.stderr)
        return 130
    return 0
