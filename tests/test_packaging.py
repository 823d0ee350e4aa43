"""What a user gets from the wheel, which an editable install cannot show."""

import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import msgspec
import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.data import ROOT


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def files_under(folder):
    return {
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }


def test_the_wheel_has_every_file_of_the_package_and_no_other(unpacked):
    assert files_under(unpacked / "loopledger") == files_under(ROOT / "src/loopledger")
    assert (unpacked / "loopledger/py.typed").exists()
    assert [path.name for path in unpacked.iterdir() if path.suffix != ".dist-info"] == ["loopledger"]


def test_the_bare_install_requires_only_msgspec(unpacked):
    requirements = PathDistribution(next(unpacked.glob("*.dist-info"))).requires
    assert [each.partition(">")[0] for each in requirements if "extra ==" not in each] == ["msgspec"]


def test_the_sdk_and_the_validator_work_with_msgspec_alone(unpacked, tmp_path):
    (tmp_path / "msgspec").symlink_to(Path(msgspec.__file__).parent)

    def bare(*arguments):
        return subprocess.run(
            [sys.executable, "-S", "-B", *arguments],  # without site-packages
            env={"PYTHONPATH": f"{unpacked}:{tmp_path}"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    review = bare(ROOT / "examples/decisions/review.py")
    assert (review.returncode, review.stderr) == (0, "")
    assert "iteration_finished" in (tmp_path / "runs.jsonl").read_text()
    command = bare("-m", "loopledger", "report")
    assert (command.returncode, "loopledger[embedded]" in command.stderr) == (2, True)
