"""The HTML reports, in real Chromium."""

import shutil

import numpy
import pytest
from conftest import ROOT
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, memplan, tmp_path):
    problems = []

    def open_report(*arguments, scheme="light"):
        memplan(*arguments, "--html", tmp_path / "report.html")
        page = browser.new_page(color_scheme=scheme, offline=True)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_function("() => [...document.querySelectorAll('.detail')].every((detail) => detail.textContent)")
        return page

    yield open_report
    assert problems == []


def test_the_pointer_shows_the_tensors_of_a_large_model(show, memplan, zoo):
    command = [zoo / "grounding_dino.onnx", "--res", "450..1000", "--dim", "seq=1..256", "--vram", "15G"]
    page = show(*command)
    at_peak = page.inner_text("#nodes .detail")
    assert memplan.json(*command)["live"]["tensors"][0]["name"] in at_peak
    page.hover("#nodes canvas", position={"x": 90, "y": 60})
    assert "backbone" in page.inner_text("#nodes .detail") != at_peak
    assert "height 1000, width 1000: batch" in page.inner_text("#map .detail")
    assert "reserved" in page.inner_text("#timeline .detail")


def test_a_larger_image_never_shows_a_larger_batch(show, zoo):
    page = show(zoo / "detr.onnx", "--res", "450..1000", "--vram", "8G")
    grid = page.evaluate("() => data.map")
    batches = numpy.reshape(grid["batches"], (-1, len(grid["x"]["values"])))
    assert batches[0, 0] > batches[-1, -1] > 0
    assert numpy.diff(batches, axis=0).max() <= 0 and numpy.diff(batches, axis=1).max() <= 0


def test_rejected_sizes_are_marked(show, zoo):
    page = show(zoo / "bert.onnx", "--dim", "seq=1..1024", "--vram", "8G")
    page.hover("#map canvas", position={"x": 500, "y": 100})
    assert page.inner_text("#map .detail").endswith("rejected")


def test_buckets_are_drawn_over_the_data_in_the_dark(show, zoo, tmp_path):
    (tmp_path / "sizes.csv").write_text("height,width\n480,640\n480,640\n900,900\n")
    page = show(
        "buckets",
        zoo / "resnet50.onnx",
        "--sizes",
        tmp_path / "sizes.csv",
        "--buckets",
        2,
        "--vram",
        "8G",
        scheme="dark",
    )
    assert page.inner_text("#sizes .detail").startswith("480 x 640: 2 samples")
    assert page.evaluate("() => getComputedStyle(document.body).backgroundColor") == "rgb(17, 21, 28)"


def test_a_diagnosis_has_its_timeline(show):
    assert "reserved" in show("diagnose", ROOT / "examples/grounding_dino/snapshot.pickle.gz").inner_text(
        "#timeline .detail"
    )


def test_a_name_stays_text(show, write_model):
    name = "</script><img src=x onerror=alert(1)><!--/*DATA*/"
    model = write_model("g (float[batch, 9] x) => (float y) { a = Exp(x) y = Add(a, x) }", rename={"a": name})
    page = show(model, "--runtime", "ideal")
    assert name in page.inner_text("#nodes .detail")
    assert page.locator("img").count() == 0
