"""Write the sample matrices beside this file."""

from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

from mmfcli import Kernel, gallery, write

CREDIT = (
    " Zachary's karate club: friendships among 34 members. W. W. Zachary, An information flow model for\n"
    " conflict and fission in small groups, Journal of Anthropological Research 33 (1977), 452-473."
)
# Each member's friends with higher numbers, counting from 1 as Zachary does.
FRIENDS = {
    1: (2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 14, 18, 20, 22, 32), 2: (3, 4, 8, 14, 18, 20, 22, 31),
    3: (4, 8, 9, 10, 14, 28, 29, 33), 4: (8, 13, 14), 5: (7, 11), 6: (7, 11, 17), 7: (17,), 9: (31, 33, 34),
    10: (34,), 14: (34,), 15: (33, 34), 16: (33, 34), 19: (33, 34), 20: (34,), 21: (33, 34), 23: (33, 34),
    24: (26, 28, 30, 33, 34), 25: (26, 28, 32), 26: (32,), 27: (30, 34), 28: (34,), 29: (32, 34), 30: (33, 34),
    31: (33, 34), 32: (33, 34), 33: (34,),
}  # fmt: skip
# Those who followed the instructor when the club split; the others stayed with its officers.
INSTRUCTORS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 14, 17, 18, 20, 22)


def write_terrain(folder: Path) -> None:
    """Noisy heights of an invented landscape at scattered sites, and some more sites to predict."""
    rng = np.random.default_rng(0)
    east, north = rng.uniform(0, 10, (2, 350))
    height = 200 + 40 * np.sin(east / 1.5) * np.cos(north / 2.5) + 6 * north + rng.normal(0, 2, 350)
    lines = [
        f"s{site},{x:.3f},{y:.3f},{z:.1f}\n" for site, (x, y, z) in enumerate(zip(east, north, height, strict=True))
    ]
    for name, rows in (("terrain.csv", lines[:300]), ("terrain-new.csv", lines[300:])):
        (folder / name).write_text("site,east,north,height\n" + "".join(rows))


def write_samples(folder: Path) -> None:
    i, j = np.array([(friend - 1, member - 1) for member, friends in FRIENDS.items() for friend in friends]).T
    karate = sp.coo_array((np.ones(len(i)), (i, j)), (34, 34))
    scipy.io.mmwrite(folder / "karate.mtx", karate, CREDIT, "pattern", symmetry="symmetric")
    sides = ("instructor" if member in INSTRUCTORS else "officers" for member in range(1, 35))
    (folder / "karate-sides.txt").write_text("".join(f"{side}\n" for side in sides))
    write_terrain(folder)
    write(folder / "kronecker.npz", gallery.kronecker(64))
    write(folder / "kernel.h5", Kernel(gallery.points(160)[0], "rbf", 2.0).toarray())


if __name__ == "__main__":
    write_samples(Path(__file__).parent)
