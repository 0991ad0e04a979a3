"""Runs the examples of each page, in order, in an empty folder."""

import re
import shlex
import sys
from pathlib import Path

import fire
import monai.bundle
import pytest

from monai_reshape.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted((ROOT / "docs").glob("*.md")) if BLOCK.search(page.read_text())]
# Laid over a page's own options, so that its runs take seconds and download nothing.
SMALL = {"backbone": "test_resnet", "weights": "random", "image_size": "64", "epochs": "1", "cache_dir": "cache"}


def run_bundle(words, monkeypatch):
    first_config = Path(re.search(r"[\w/]+\.yaml", words[words.index("--config_file") + 1])[0]).read_text()
    for name, value in SMALL.items():
        if f"--{name}" in words:
            words[words.index(f"--{name}") + 1] = value
        elif re.search(f"^{name}:", first_config, re.MULTILINE):
            words += [f"--{name}", value]
    monkeypatch.setattr(sys, "argv", ["monai/bundle/__main__.py", *words])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    fire.Fire({"run": monai.bundle.run})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bundles").symlink_to(ROOT / "bundles")
    namespace = {"__name__": "example"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
            continue
        for words in filter(None, (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines())):
            if words[0] == "monai-reshape":
                assert main(words[1:]) == 0
            else:
                assert words[:3] == ["python", "-m", "monai.bundle"], "put what cannot run here in a text block"
                run_bundle(words[3:], monkeypatch)


def test_the_readmes_demonstration_says_that_it_is_synthetic(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("bundles").symlink_to(ROOT / "bundles")
    command = re.search(r"^python3 -m venv .* -m monai\.bundle (.*)$", (ROOT / "README.md").read_text(), re.MULTILINE)
    run_bundle(shlex.split(command[1]), monkeypatch)
    assert "SYNTHETIC" in capsys.readouterr().out
    assert "SYNTHETIC" in Path("runs/cxr/report.html").read_text()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
