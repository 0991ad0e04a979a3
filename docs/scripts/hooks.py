"""The site's generated parts: its first page, the API reference, and the options' defaults. None imports torch."""

import re
from collections import defaultdict
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = [
    *("jobs", "runs", "studies", "losses", "metrics", "handlers", "training", "networks", "networks.averaging"),
    *("transforms", "radiographs", "tables", "data", "data.splits", "stats", "reports", "reports.studies"),
    *("response", "saliency", "cohorts", "tasks", "errors"),
]
JOBS = ("train", "calibrate", "evaluate", "inference", "audit", "export", "study")
NO_OPTIONS = {"recipe", "small_cohort", "few_outlined", "demonstration", "bundle_root", "save_execute_config"}
UNBROKEN_NAMES = "\n<style>td:first-child {white-space: nowrap}</style>\n"
OPTION_ROW = re.compile(r"^\| ((?:`\w+`(?:, )?)+) \| (.+) \|$", re.MULTILINE)


def option_defaults():
    """Return ``{option: {(bundle, job): default}}``. A config's options are its keys above ``imports``."""
    defaults = defaultdict(dict)
    for job in JOBS:
        for path in sorted(ROOT.glob(f"bundles/*/configs/{job}.yaml")):
            config = yaml.safe_load(path.read_text().partition("\nimports:")[0])
            for name, value in config.items():
                if name not in NO_OPTIONS and not (isinstance(value, dict) and "as_in" in value):
                    in_recipe = str(value).startswith("@recipe#")
                    defaults[name][path.parts[-3], job] = config["recipe"][value.split("#")[1]] if in_recipe else value
    return dict(defaults)


def explained_options(page):
    """Return the names in the first column of the page's tables."""
    return [name for names, _ in OPTION_ROW.findall(page) for name in re.findall(r"\w+", names)]


def _shown(value):
    if value is None:
        return "unset"
    return f"`{', '.join(value) if isinstance(value, dict) else str(value).lower()}`"


def _places(some, everywhere):
    """Name some of the (bundle, job) pairs that take an option, as briefly as is exact."""
    bundles, jobs = (list(dict.fromkeys(names)) for names in zip(*some, strict=True))
    for axis, names in enumerate([bundles, jobs]):
        if {place for place in everywhere if place[axis] in names} == set(some):
            return ", ".join(names)
    if {place for place in everywhere if place[0] in bundles and place[1] in jobs} == set(some):
        return f"{', '.join(jobs)} of {', '.join(bundles)}"
    return ", ".join(f"{job} of {bundle}" for bundle, job in some)


def _default(by_place):
    """The first config's default, and where others differ."""
    by_value = defaultdict(list)
    for place, value in by_place.items():
        by_value[_shown(value)].append(place)
    first, *others = by_value
    return "; ".join([first, *(f"{value} in {_places(by_value[value], by_place)}" for value in others)])


def with_defaults(page):
    """Add each option's defaults, and the configs that take it, to the tables of options.md."""
    defaults = option_defaults()
    configs = {place for by_place in defaults.values() for place in by_place}

    def row(match):
        names = [name for name in re.findall(r"\w+", match[1]) if name in defaults]
        values = "<br>".join(f"{name}: " * (len(names) > 1) + _default(defaults[name]) for name in names)
        places = [place for name in names for place in defaults[name]]
        bundles, jobs = (dict.fromkeys(place[axis] for place in places) for axis in (0, 1))
        everywhere = {bundle for bundle, job in configs if job in jobs} == bundles.keys()
        taken_by = ", ".join(jobs) + f" ({', '.join(bundles)})" * (not everywhere)
        return f"| {match[1].replace(', ', '<br>')} | {match[2]} | {values} | {taken_by} |"

    header = "| Option | Meaning | Default | Configs |\n|---|---|---|---|"
    return OPTION_ROW.sub(row, page).replace("| Option | Meaning |\n|---|---|", header)


def on_config(config):
    config.nav.append({"API": [{name: f"api/{name}.md"} for name in ("load", *PACKAGES)]})


def on_files(files, config):
    from mkdocs.structure.files import File  # the tests use this module without MkDocs

    pages = {f"api/{name}.md": f"# {name}\n\n::: monai_reshape.{name}\n" for name in PACKAGES}
    pages["api/load.md"] = "::: monai_reshape.load\n    options: {show_root_heading: true}\n"
    pages["index.md"] = (ROOT / "README.md").read_text().replace("](docs/", "](")
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))


def on_page_markdown(markdown, page, **_):
    return with_defaults(markdown) + UNBROKEN_NAMES if page.file.src_uri == "options.md" else markdown
