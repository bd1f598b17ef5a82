from pathlib import Path

import pytest

from envbuilder.fleet.inventory.nodes import node_names

FILES = Path(__file__).parents[2] / "data/files"


@pytest.mark.parametrize(
    "span", ["gpu01-gpu04", "gpu01 - gpu04", "gpu01~04", "gpu01..gpu04", "gpu01 to gpu04"]
)
def test_a_range_of_nodes_written_out(cli, span):
    Path("nodes.csv").write_text((FILES / "nodes-range.csv").read_text().replace("gpu01-gpu04", span))
    assert "all 6 GPU nodes" in cli("fleet", "plan", "nodes.csv").stdout


@pytest.mark.parametrize("name", ["gpu01-04", "rack2-gpu4", "ip-10-0-1-17", "n2-n1", "a100-80"])
def test_a_name_with_a_hyphen_is_one_node(name):
    assert node_names(name, "nodes.csv", 2) == [name]
