import pytest

RES = ["--res", "450..1000"]


def refusal(memplan, *arguments):
    done = memplan(*arguments, status=2)
    assert done.stdout == ""
    assert len(done.stderr.splitlines()) == 1
    return done.stderr


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "LFS"),
        ("version https://git-lfs.github.com/spec/v1\r\n".encode("utf-16"), "LFS"),
        (b"<!DOCTYPE html><html>404</html>", "HTML"),
        (b"PK\x03\x04" + bytes(60), "checkpoint"),
        (b'\x10\0\0\0\0\0\0\0{"a":{"dtype":1}}', "safetensors"),
    ],
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(memplan, tmp_path, content, word):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    assert word in refusal(memplan, tmp_path / "model.onnx")


def test_a_cut_model(memplan, zoo, tmp_path):
    (tmp_path / "cut.onnx").write_bytes((zoo / "detr.onnx").read_bytes()[:50_000])
    assert "truncated" in refusal(memplan, tmp_path / "cut.onnx", *RES)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "--res MIN..MAX"),
        (["--res", "1000..450"], "450..1000"),
        ([*RES, "--dim", "heigth=3"], "height"),
        ([*RES, "--vram", "15Q"], "--vram"),
        ([*RES, "--vram", "16384"], "write 16384G, 16384M or 16384B"),
        ([*RES, "--gpu", "t4", "--reserve", "2"], "--reserve: '2' has no unit"),
        ([*RES, "--overhead", "500"], "--overhead: '500' has no unit"),
        ([*RES, "--scratch", "Lanes=64"], "--scratch: '64' has no unit"),
        ([*RES, "--set", "gpu_mem_limit=1.5"], "has no unit"),
        ([*RES, "--vrma", "15G"], "did you mean '--vram'"),
        (["--res", "1..999999999999"], "overflows"),
        ([*RES, "--gpu", "t5"], "--gpu"),
        ([*RES, "--gpu", "a100"], "a100-40 or a100-80"),
        ([*RES, "--gpu", "t4", "--vram", "16G"], "more than t4 has"),
        ([*RES, "--set", "enable_mem_patern=0"], "enable_mem_pattern"),
        ([*RES, "--train", "--runtime", "ort-cuda"], "--runtime torch"),
        ([*RES, "--optimizer", "adam"], "add --train"),
        ([*RES, "--train", "--freeze", "no_such*"], "matches no parameter"),
        ([*RES, "--html", "/no/such/folder/report.html"], "cannot write"),
    ],
)
def test_a_bad_flag_gets_the_cause_and_the_remedy(memplan, zoo, flags, words):
    assert words in refusal(memplan, zoo / "resnet50.onnx", *flags)


def test_a_real_count_of_bytes_needs_no_unit(memplan, zoo):
    flags = ["--vram", 2**32, "--reserve", "2B", "--overhead", 0, "--set", "max_dead_bytes_per_chunk=256"]
    assert memplan.json(zoo / "small_classifier.onnx", *flags)["budget_bytes"] == 2**32 - 2
