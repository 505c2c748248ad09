"""The command line. Commands import what they need, so that --help loads no numerical library."""

import gc
import sys
import tempfile
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import polargpu
from polargpu.errors import ConvergenceError, DeviceError, InputError, require_choice

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


class Scope(StrEnum):
    auto = "auto"
    needed = "needed"
    all = "all"
    none = "none"


DeviceOption = Annotated[Device, typer.Option(help="cuda never falls back to the CPU.")]
SchedulerOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to send the work to.")]
ScopeOption = Annotated[Scope | None, typer.Option(help="Which bios to score, in place of the study's scope.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"polargpu {polargpu.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Measure political polarization in social media data, on CUDA or the CPU."""


@app.command()
def run(
    study: Annotated[Path | None, typer.Argument(help="The study file.", metavar="STUDY.toml")] = None,
    out: Annotated[Path, typer.Option(help="The results folder.")] = Path("results"),
    device: DeviceOption = Device.auto,
    sentiment: ScopeOption = None,
    scheduler: SchedulerOption = None,
    demo: Annotated[bool, typer.Option("--demo", help="Run a generated study with planted answers.")] = False,
    report: Annotated[bool, typer.Option(help="Write report.html and the figures.")] = True,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Run a study and write its results."""
    if demo == (study is not None):
        raise InputError("Give either a study file or --demo: polargpu run STUDY.toml, or polargpu run --demo.")

    from polargpu.report.painter import painting

    # The painter starts first, so that its imports run beside ours.
    with painting() if report else nullcontext(), tempfile.TemporaryDirectory() as scratch:
        planted = None
        if study is None:
            from polargpu.synthetic import generate

            planted = generate(scratch, posts=30_000, sentiment=sentiment not in (Scope.all, Scope.needed))
            study = planted.study
        scope = sentiment and sentiment.value
        results = polargpu.run(
            study, out=out, device=device.value, sentiment=scope, scheduler=scheduler, report=report, progress=not quiet
        )
    if planted:
        print(planted.describe(), end="\n\n")
    print(polargpu.summary(results))


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    language: Annotated[str, typer.Option(help="Of the bios: en, fr, de or es.")] = "en",
) -> None:
    """Write a commented study.toml to edit, with the built-in issues."""
    from polargpu.text.dictionary import LANGUAGES, data_file

    require_choice("language", language, LANGUAGES)
    settings = data_file("study.toml").replace('language = "en"', f'language = "{language}"')
    path = folder / "study.toml"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(settings + data_file(f"issues_{language}.toml"))
    except OSError as error:
        raise InputError(f"{path} was not written: {error.strerror}. Choose another folder.") from None
    print(f"Wrote {path}. Edit its paths and columns, then run: polargpu check {path}")


@app.command()
def check(
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml")],
    device: DeviceOption = Device.auto,
    sentiment: ScopeOption = None,
) -> None:
    """Show columns, id overlap, group sizes and expected time."""

    print(polargpu.check(study, device=device.value, sentiment=sentiment and sentiment.value))


@app.command()
def project(
    results: Annotated[Path, typer.Argument(metavar="RESULTS")],
    follows: Annotated[str, typer.Argument(metavar="FOLLOWS")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet file to write.")],
    accounts: Annotated[bool, typer.Option("--accounts", help="Place the targets, from their followers.")] = False,
    source: Annotated[str | None, typer.Option(help="The followers' column, if not the study's.")] = None,
    target: Annotated[str | None, typer.Option(help="The targets' column, if not the study's.")] = None,
    weight: Annotated[str | None, typer.Option(help="The weights' column, if not the study's.")] = None,
    encoding: Annotated[str | None, typer.Option(help="If not UTF-8.")] = None,
    device: DeviceOption = Device.auto,
    scheduler: SchedulerOption = None,
) -> None:
    """Place new users in a finished run's space."""

    named = {"source": source, "target": target, "weight": weight, "encoding": encoding}
    columns = {key: name for key, name in named.items() if name}
    table = polargpu.project(
        results, follows, accounts=accounts, out=out, device=device.value, scheduler=scheduler, **columns
    )
    print(
        f"Placed {table['dim1'].count():,} of {len(table):,}, with a mean coverage of {table['coverage'].mean():.0%}. "
        f"They are in {out}"
    )


@app.command()
def compare(
    before: Annotated[Path, typer.Argument(metavar="RESULTS_A")],
    after: Annotated[Path, typer.Argument(metavar="RESULTS_B")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the comparison.")],
    party: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="A renamed party. May be repeated.")
    ] = None,
    device: DeviceOption = Device.auto,
) -> None:
    """Place two runs in one space, and show what changed."""

    if unpaired := [pair for pair in party or () if "=" not in pair]:
        raise InputError(f"--party takes the old name and the new, as in UMP=LR, not {unpaired[0]!r}.")
    parties = dict(pair.split("=", 1) for pair in party or ())
    print(polargpu.summary(polargpu.compare(before, after, out=out, parties=parties, device=device.value)))


@app.command()
def share(
    results: Annotated[Path, typer.Argument(metavar="RESULTS")],
    out: Annotated[Path, typer.Option(metavar="FILE.zip", help="A new file to write.")],
) -> None:
    """Bundle all that is safe to publish, with the settings and versions."""
    print(f"Wrote {len(polargpu.share(results, out=out)):,} files to {out}. Its README.txt says what was left out.")


@app.command()
def export(
    results: Annotated[Path, typer.Argument(metavar="RESULTS")],
    table: Annotated[str, typer.Argument(metavar="TABLE", help="Such as users, members or directions.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .csv, .dta or .tex file.")],
    columns: Annotated[str, typer.Option(metavar="A,B", help="Those to keep, if not all.")] = "",
) -> None:
    """Write one table for a spreadsheet, Stata or LaTeX."""
    is_private = polargpu.export(
        results, table, out=out, columns=columns.replace(", ", ",").split(",") if columns else ()
    )
    print(f"Wrote {out}." + (" Keep it private: it holds people's inferred politics." if is_private else ""))


collect = typer.Typer(help="Collect a study's data from a service.", no_args_is_help=True)
app.add_typer(collect, name="collect")


@collect.command()
def bluesky(
    accounts: Annotated[str, typer.Argument(help="A CSV with handle, or the address of a list or starter pack.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an unfinished collection.")],
    service: Annotated[str | None, typer.Option(metavar="URL", help="An AppView, if not the public one.")] = None,
    posts: Annotated[bool, typer.Option("--posts", help="Also collect the members' posts.")] = False,
    min_follows: Annotated[int, typer.Option(help="Fetch the profiles of those who follow this many.")] = 3,
    rate: Annotated[float | None, typer.Option(help="The most calls a second, if not 8.")] = None,
) -> None:
    """Collect who follows these accounts, and write a study that runs as it is."""
    given: dict[str, Any] = {name: value for name, value in (("service", service), ("rate", rate)) if value is not None}
    record = polargpu.collect_bluesky(accounts, out=out, posts=posts, min_follows=min_follows, progress=True, **given)
    print("Collected " + ", ".join(f"{count:,} {name}" for name, count in record["rows"].items()) + ".")
    for actor, reason in record["left_out"].items():
        print(f"Left out {actor!r}: {reason!r}")
    print(*record["cautions"], f"Keep {out} private. Next: polargpu run {out / 'study.toml'}", sep="\n")


audit = typer.Typer(help="Check a run's labels against people's coding.", no_args_is_help=True)
app.add_typer(audit, name="audit")


@audit.command()
def draw(
    results: Annotated[Path, typer.Argument(metavar="RESULTS")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .csv file to write.")],
    size: Annotated[int, typer.Option(help="Bios for each issue.")] = 50,
    seed: int = 0,
) -> None:
    """Write a blind sample of bios to code."""
    sheet = polargpu.audit_sample(results, size=size, out=out, seed=seed)
    print(
        f"Wrote {len(sheet):,} bios to {out}; keep it private. Fill in code, then: polargpu audit score {results} {out}"
    )


@audit.command()
def score(
    results: Annotated[Path, typer.Argument(metavar="RESULTS")],
    sheets: Annotated[list[Path], typer.Argument(metavar="SHEET...", help="One for each coder.")],
) -> None:
    """Show precision, recall and agreement against coded sheets."""
    print(polargpu.audit_scores(results, *sheets).round(2).to_string(index=False))


@app.command()
def doctor() -> None:
    """Show which GPU parts work, and what to install."""
    from polargpu.runtime import device as backend
    from polargpu.runtime.threads import cores
    from polargpu.runtime.trust import self_check_problem

    self_check = "needs a working CuPy" if backend.cupy_problem() else self_check_problem()
    parts = {
        "Kernel sources": backend.kernel_problem(),
        "CuPy (space, polarization, eccentricity)": backend.cupy_problem(),
        "Self-check (each kernel and solver against the CPU)": self_check,
        "torch on CUDA (sentiment)": backend.torch_problem(),
        "cuDF (reading edges)": backend.rapids_problem("cudf"),
        "cuML (issue directions)": backend.rapids_problem("cuml"),
    }
    for part, problem in parts.items():
        print(f"{part}: {problem or 'ok'}")
    chosen = f"the CPU ({cores()} cores)" if self_check else f"cuda ({backend.gpu_name()}) for long stages"
    print(f"\n--device auto uses {chosen}, with sentiment on {backend.choose_for_torch('auto')[0]}.")


def main() -> None:
    gc.set_threshold(200_000)  # the default spends a tenth of a small run looking through imported modules
    # A name in a script that the terminal lacks must not fail a finished run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, DeviceError, ConvergenceError, OSError, MemoryError) as error:
        message = str(error) or "out of memory"
        if isinstance(error, OSError):
            message += ". Earlier results are whole; mend this and run the same command again."
        print(f"polargpu: {message}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | DeviceError) else 1)
    finally:
        gc.freeze()  # or leaving would search every module for garbage once more
