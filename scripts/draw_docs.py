"""Draw the pictures of docs/plots.md again: `python scripts/draw_docs.py`."""

from pathlib import Path

from PIL import Image

import simdla
from simdla import algorithms

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "images"


def main() -> None:
    platform = simdla.load_platform("sirocco").replace(cpus=10, gpus=2, gpu_memory="512MiB")
    result = simdla.simulate(algorithms.potrf(n=19200, nb=960), platform)
    for name, figure in {"overview": result.plot(), "kernels": result.plot_kernels()}.items():
        path = FOLDER / f"{name}.png"
        figure.savefig(path, dpi=110)
        # An indexed PNG is a third of the size. Pillow comes with matplotlib.
        Image.open(path).convert("RGB").quantize(256).save(path, optimize=True)


if __name__ == "__main__":
    main()
