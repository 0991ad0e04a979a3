"""Long tables of predictions from simulated studies."""

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.stats.studies.simulation import World


def make_study(skills, design="overlapping", partitions=5, seeds=1, world=None, seed=0, cohort="first", **columns):
    """`skills` is by variant, or by (variant, setting). Validation rows are other patients, scored with equal skill."""
    rng, world, parts = np.random.default_rng(seed), world or World(patients=800), []
    for split in ("test", "validation"):
        variants = world.draw(rng, design, partitions, seeds, list(skills.values()))
        for name, runs in zip(skills, variants, strict=True):
            variant, setting = name if isinstance(name, tuple) else (name, "")
            for (partition, run_seed), cases in runs.items():
                patients = pd.Series(cases.patients).astype(str).radd(f"{cohort}-{split}-")
                run = {"variant": variant, "setting": setting, "partition": partition, "seed": run_seed}
                rows = {
                    "image": patients + "/" + patients.groupby(patients).cumcount().astype(str),
                    "patient": patients,
                    "split": split,
                    "label": cases.labels.astype(int),
                    "score": expit(2 * cases.scores - 3),
                    "decision": cases.decisions.astype(int),
                }
                parts.append(pd.DataFrame(run | {"cohort": cohort, "trained_on": "first"} | rows | columns))
    return pd.concat(parts, ignore_index=True)
