import argparse
from pathlib import Path

from wakeline.gateway.documents import files

parser = argparse.ArgumentParser(prog="python -m wakeline.gateway.documents", description="Write the generated docs.")
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
folder.mkdir(parents=True, exist_ok=True)
for name, text in files().items():
    (folder / name).write_text(text, encoding="utf-8")
