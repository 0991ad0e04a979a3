"""Time `load_manifest` on made-up sets of 40,000 and 400,000 images: the cost an image should stay level."""

import tempfile
import time
from pathlib import Path

from tests.benchmarks.timing import use_one_core

FINDINGS = ["No Finding", "Enlarged Cardiomediastinum", "Edema", *(f"Finding {n}" for n in range(11))]


def make_set(folder, images):
    """Write empty files in MIMIC-CXR's layout, its tables, and a plain table that needs the loosest matching."""
    labels = [",".join(["subject_id", "study_id", *FINDINGS])]
    split, plain = ["dicom_id,study_id,subject_id,split"], ["image,patient,label"]
    for study in range(images // 4):
        patient = study // 3
        place = folder / f"files/p{patient % 10}/p{patient}/s{study}"
        place.mkdir(parents=True)
        labels.append(f"{patient},{study}," + ",".join(["1.0" if study % 5 == 0 else ""] * len(FINDINGS)))
        for image in range(4 * study, 4 * study + 4):
            (place / f"{image:08}.jpg").touch()
            split.append(f"{image:08},{study},{patient},{'test' if patient % 9 == 0 else 'train'}")
            plain.append(f"C:\\export\\{image}.png,{patient},{'Edema' if study % 5 == 0 else 'Normal'}")
    tables = {"mimic-cxr-2.0.0-chexpert.csv": labels, "mimic-cxr-2.0.0-split.csv": split, "plain.csv": plain}
    for name, lines in tables.items():
        (folder / name).write_text("\n".join(lines))


def main():
    use_one_core()
    from monai_reshape.tables import load_manifest

    for images in (40_000, 400_000):
        with tempfile.TemporaryDirectory() as folder:
            make_set(Path(folder), images)
            for table in ("mimic-cxr-2.0.0-chexpert.csv", "plain.csv"):
                start, cpu = time.perf_counter(), time.process_time()
                manifest = load_manifest(folder, Path(folder, table), "Edema")
                wall, cpu = time.perf_counter() - start, time.process_time() - cpu
                assert (len(manifest), manifest["label"].sum()) == (images, images // 5)
                print(f"| {table} | {images:,} images | {wall:.1f} s | {cpu:.1f} s of CPU |", flush=True)


if __name__ == "__main__":
    main()
