import json
import os
import subprocess
from pathlib import Path

import jsonschema
import onnx
import pytest
from stand_in import UnavailableError, set_up

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((ROOT / "schemas/output.schema.json").read_text())


class Memplan:
    """Runs the built program. MEMPLAN names another build, such as the sanitizer's."""

    path = Path(os.environ.get("MEMPLAN", ROOT / "build/memplan")).resolve()

    def __call__(self, *arguments, status=0, **options):
        """Checks the exit code, unless `status` is None."""
        options = {"capture_output": True, "text": True, "timeout": 300, "cwd": ROOT, **options}
        done = subprocess.run([self.path, *map(str, arguments)], check=False, **options)
        assert status is None or done.returncode == status, f"exit {done.returncode}: {done.stderr}{done.stdout[:2000]}"
        return done

    def json(self, *arguments, status=0, **options):
        """Every answer is held against the published schema."""
        answer = json.loads(self(*arguments, "--json", status=status, **options).stdout)
        command = arguments[0] if arguments[0] in SCHEMA["$defs"] else "plan"
        jsonschema.validate(answer, {"$defs": SCHEMA["$defs"], "$ref": f"#/$defs/{command}"})
        return answer


@pytest.fixture(scope="session")
def memplan():
    return Memplan()


@pytest.fixture(scope="session")
def zoo():
    return ROOT / "models_zoo"


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("MEMPLAN_SHARED", ROOT.parent / "shared"))
    if not (folder / "corpus").is_dir():
        pytest.skip("the recorded corpus in ../shared is absent")
    return folder


@pytest.fixture
def write_model(tmp_path):
    """Saves a graph in ONNX's text syntax. `weights` are float32 shapes, left in a file that is absent."""

    def write(text, name="model.onnx", weights=None, rename=None):
        model = onnx.parser.parse_model(
            '<ir_version: 9, opset_import: ["" : 20, "custom" : 1, "com.microsoft" : 1]>' + text
        )
        for weight, shape in (weights or {}).items():
            tensor = model.graph.initializer.add(name=weight, dims=shape, data_type=1, data_location=1)
            tensor.external_data.add(key="location", value="weights.bin")
        for node in model.graph.node:
            for names in (node.input, node.output):
                names[:] = [(rename or {}).get(old, old) for old in names]
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def stand_in():
    try:
        return set_up()
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    monkeypatch.setenv("MEMPLAN", str(Memplan.path))
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
