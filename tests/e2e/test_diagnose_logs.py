import tomllib
from pathlib import Path
from typing import Any

import pytest
from conftest import Memplan

MIB, GIB = 2**20, 2**30
REPORTED = tomllib.loads(Path(__file__).with_name("reported_logs.toml").read_text(encoding="utf-8"))["log"]


@pytest.mark.parametrize("log", REPORTED, ids=lambda log: log["after"])
def test_logs_like_those_of_public_reports(memplan: Memplan, log: dict[str, Any]) -> None:
    if log["cause"] == "refused":
        assert "no out-of-memory message" in memplan("diagnose", input=log["text"], status=2).stderr
        return
    result = memplan.json("diagnose", input=log["text"])
    first = result["failures"][0]
    assert (result["cause"], result["site"]) == (log["cause"], log.get("site"))
    assert first["figures"].get("request_bytes") == (log["request"] * MIB if "request" in log else None)
    assert first["stage"] == log.get("stage", first["stage"])
    if "allocated" in log:
        assert result["peak_allocated_bytes"] == log["allocated"] * MIB
