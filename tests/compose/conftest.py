import re
import subprocess

import pytest
from compose.images import image_for
from support.command import REPO

_DEFAULTS = dict(re.findall(r"\$\{(\w+_IMAGE_NAME):-(\S+)\}", (REPO / "docker-compose.yaml").read_text()))


@pytest.fixture(scope="package", autouse=True)
def images(request):
    """By the variable that docker-compose.yaml reads."""
    answer = subprocess.run(["docker", "info"], capture_output=True, text=True)
    if answer.returncode:
        pytest.exit(f"These tests need a Docker engine. {answer.stderr.strip()}", returncode=3)
    chosen = {variable: image_for(official) for variable, official in _DEFAULTS.items()}
    with pytest.MonkeyPatch.context() as patch:
        for variable, image in chosen.items():
            patch.setenv(variable, image)
        yield chosen
    with request.config.pluginmanager.get_plugin("capturemanager").global_and_fixture_disabled():
        print(f"\nTested on {', '.join(chosen.values())}")
