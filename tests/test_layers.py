import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_point_down_the_diagram_in_the_docs():
    diagram = (ROOT / "docs" / "architecture.md").read_text().split("```")[1]
    order = [name for line in diagram.splitlines() for name in re.findall(r"[a-z_]+", line.partition("|")[2])]
    parts = {path.stem for path in (ROOT / "stream_sba").iterdir() if re.fullmatch(r"[a-z]\w+(\.py)?", path.name)}
    assert sorted(order) == sorted(parts)
    upward = set()
    for path in (ROOT / "stream_sba").rglob("[a-z]*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("stream_sba"):
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upward |= {(own, name) for name in used if order.index(name) < order.index(own)}
    assert upward == {("model", "formats")}
