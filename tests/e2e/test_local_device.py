"""--gpu auto, on the stand-in device, and the allowances of the device table."""

MIB = 1 << 20


def test_without_nvml_the_budget_is_what_cuda_calls_free(memplan, zoo, stand_in):
    def budget(nvml):
        device = stand_in.environment(capacity=8192 * MIB, others=3000 * MIB, context=200 * MIB, nvml=nvml)
        return memplan.json(zoo / "small_classifier.onnx", "--gpu", "auto", env=device)["budget_bytes"]

    assert budget(nvml=1) == 5192 * MIB
    assert budget(nvml=0) == 4992 * MIB


def test_a_jetsons_context_is_no_less_than_the_one_reported(memplan, zoo):
    plan = memplan.json(zoo / "small_classifier.onnx", "--gpu", "jetson-nano")
    assert plan["overhead"]["context_bytes"] >= 990 * MIB


def test_each_device_has_its_capability(memplan):
    assert {gpu["name"]: gpu["capability"] for gpu in memplan.json("gpus")["gpus"]}["b200"] == 100
