import pytest

from monai_reshape.tables import load_manifest


class Dataset:
    """A folder of empty image files, with tables written from text."""

    def __init__(self, folder):
        self.folder = folder

    def images(self, *names):
        for name in names:
            self.write(name, "")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="")
        return path

    def load(self, text, target, **options):
        return load_manifest(self.folder, self.write("labels.csv", text), target, **options)

    def labels(self, cells, target, header="label", **options):
        """Load a table with one image for each cell; return 1, 0 or None (dropped) for each."""
        names = [f"{at:03}.png" for at in range(len(cells))]
        self.images(*names)
        rows = "".join(f'{name},"{cell}"\n' for name, cell in zip(names, cells, strict=True))
        manifest = self.load(f"image,{header}\n{rows}", target, **options)
        found = dict(zip(manifest["image"], manifest["label"].astype(int), strict=True))
        return [found.get(name) for name in names]


@pytest.fixture
def data(tmp_path):
    return Dataset(tmp_path / "data")
