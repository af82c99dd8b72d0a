"""The SQL views, from a real projection and the comment above each view, and the dashboard's example queries."""

import re
import tempfile
from pathlib import Path

from tests.manual.markdown import ROOT, table
from wakeline.gateway.audit.projection import Projection
from wakeline.gateway.dashboard.pages.audit import EXAMPLES

COMMON_COLUMNS = ("seq", "time", "session_id")
DESCRIBED = re.compile(r"(?m)^-- (.+)\n(?:--.*\n)*CREATE (?:VIEW|TABLE) (\w+) ")


def views():
    described = {
        name: (f"[`{name}`](../{path.relative_to(ROOT)})", row)
        for path in (ROOT / "gateway/audit").rglob("*.sql")
        for row, name in DESCRIBED.findall(path.read_text(encoding="utf-8"))
    }
    rows = [
        (*described[name], ", ".join(f"`{column}`" for column in columns if column not in COMMON_COLUMNS))
        for name, columns in _columns().items()
    ]
    return table(("View", "One row", "Columns"), rows)


def examples():
    return "\n\n".join(f"### {question}\n\n```sql\n{sql}```" for question, sql in EXAMPLES.items())


def _columns():
    with tempfile.TemporaryDirectory() as folder, Projection.create(Path(folder), purge_seq=0).database as database:
        return {name: database.table(name).columns for (name,) in database.sql("SHOW TABLES").fetchall()}
