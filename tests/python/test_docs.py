import re
import subprocess

from binding import BUILD

ROOT = BUILD.parent


def test_the_list_of_operators_is_current():
    """`make docs` writes it."""
    listed = subprocess.run([BUILD / "tests/list_operators"], capture_output=True, text=True, check=True)
    assert (ROOT / "docs/operators.md").read_text() == listed.stdout


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
