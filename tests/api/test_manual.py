import re

from support import ROOT


def test_the_api_example_runs():
    namespace = {}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1], namespace
    )
    assert namespace["report"].verdict == "identical"
    assert "net.weight.grad" in namespace["frame"]["name"].tolist()
    assert namespace["gradient"].tolist() == [[6.0] * 4] * 2
