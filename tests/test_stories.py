"""The small logs in ../shared/stories, whose cause the summary must name."""

import shlex
import subprocess
import sys

import pytest
from support.logs import COMMAND

STORIES = """
    60-kine-then-exit 62-operator-renewal 63-cri-one-line-exit 67-store-alone 68-mid-start-excerpt
    69-start-store-refuses 71-grep-steps-only 72-one-block-then-errors 74-istio-list 75-proxy-dial
    76-informer-pop 78-events-alone 79-controller-manager-alone 80-store-refuses-mid-run
    81-dies-after-ready 84-one-heavy-lister
""".split()


@pytest.mark.parametrize("name", STORIES)
def test_the_summary_tells_the_story(shared, name):
    story = shared / "stories" / f"{name}.story.json"
    check = [sys.executable, shared / "check.py", "--command", shlex.join(COMMAND), "--stories"]
    done = subprocess.run([*check, story], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
