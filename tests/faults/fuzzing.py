"""Damaged copies of generated files, fed to the readers in a process whose memory and time are capped."""

import gzip
import io
import json
import multiprocessing
import os
import random
import re
import resource
import signal
import struct
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pydicom
from PIL import Image
from pydicom import uid

from monai_reshape.errors import InputError
from monai_reshape.radiographs import read_header, read_radiograph
from monai_reshape.tables import load_manifest, read_table
from tests.radiographs.making import CODECS, item, lut, picture, write_compressed, write_dicom

EXTRA_MEMORY = 2**30
CPU_SECONDS = 5  # for one file; a sound one takes a few milliseconds
NUMBERS = [0, 1, 2, 7, 8, 16, 17, 64, 255, 256, 0x7FFF, 0x8000, 0xFFFE, 0xFFFF, 2**24, 2**31 - 1, 2**32 - 2, 2**32 - 1]
DICOM_WORDS = b"SQ UN OB OW US SS DS 1e308 -1e308 1e-320 nan inf \\ - \xfe\xff\0\xe0 \xfe\xff\xdd\xe0 \xff\xd9".split()
CHARACTERS = "\",;|\t\r\n ='[]{}/\\*?()\ufeff\u0085\u00b2\u0663"
NAMES = r"sep= .. ../ ~ 1e999 nan null true -1 Total label image split patient train \ud800 \u0000 XFD"
RUNS = ["9" * 5000, "a" * 300, "[" * 2000, " " * 20000, "," * 20000, "9999999"]
TABLE_WORDS = [word.encode() for word in [*CHARACTERS, *NAMES.split(), *RUNS]]
IMAGES = [f"{name}.png" for name in "abcdef"]


def dicom_seeds(folder):
    """Return {name: content}: every transfer syntax, and each way of mapping values."""
    path, grey, seeds = folder / "seed", picture(shape=(18, 24)), {}
    window = {"RescaleSlope": "2.00000", "RescaleIntercept": "-100.00", "WindowCenter": "4000.00"}
    window |= {"WindowWidth": "8000.00", "PixelSpacing": ["0.10000", "0.10000"], "PatientBirthDate": "19470321"}
    tables = {"ModalityLUTSequence": lut(range(0, 4000, 200), 900), "VOILUTSequence": lut(range(0, 900, 50))}
    groups = [item(FrameVOILUTSequence=[item(WindowCenter=900, WindowWidth=900, VOILUTFunction="SIGMOID")])]
    palette = {"PhotometricInterpretation": "PALETTE COLOR"}
    for colour in ("Red", "Green", "Blue"):
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = ("US", [16, 100, 16])
        palette[f"{colour}PaletteColorLookupTableData"] = ("OW", np.arange(0, 64000, 4000, "<u2").tobytes())
    colour = np.dstack([picture(8, shape=(18, 24))] * 3)
    for name, (pixels, syntax, tags) in {
        "explicit": (grey, uid.ExplicitVRLittleEndian, window | {"PixelPaddingValue": ("US", 0)}),
        "implicit": (grey, uid.ImplicitVRLittleEndian, tables),
        "big-endian": (picture(12, True, (18, 24)), uid.ExplicitVRBigEndian, window | {"NumberOfFrames": 1}),
        "deflated": (grey, uid.DeflatedExplicitVRLittleEndian, window),
        "bare": (grey, uid.ImplicitVRLittleEndian, {"bare": True, "SharedFunctionalGroupsSequence": groups}),
        "palette": (picture(8, shape=(18, 24)), uid.ExplicitVRLittleEndian, palette),
        "colour": (colour, uid.ExplicitVRLittleEndian, {}),
    }.items():
        seeds[f"{name}.dcm"] = write_dicom(path, pixels, 12, syntax, **tags).read_bytes()
    for codec in CODECS:
        seeds[f"{codec}.dcm"] = write_compressed(path, grey, codec, **window).read_bytes()
    dataset = pydicom.dcmread(write_dicom(path, grey))
    dataset.compress(uid.RLELossless, encoding_plugin="pydicom", generate_instance_uid=False)
    dataset.save_as(path)
    return seeds | {"rle.dcm": path.read_bytes()}


def picture_seeds(folder):
    seeds = {}
    for kind in ("png", "jpeg", "tiff", "bmp", "jpeg2000"):
        Image.fromarray(picture(8, shape=(18, 24))).save(buffer := io.BytesIO(), kind)
        seeds[f"picture.{kind}"] = buffer.getvalue()
    return seeds


def table_seeds(folder):
    for name in IMAGES:
        (folder / "images").mkdir(exist_ok=True)
        (folder / "images" / name).touch()
    header = ["image", "label", "patient", "split"]
    rows = [
        [name, ["Mass", "Normal", "Mass|Edema"][at % 3], at + 1, ["train", "test"][at % 2]]
        for at, name in enumerate(IMAGES)
    ]
    book = openpyxl.Workbook()
    for row in [header, *rows]:
        book.active.append(row)
    book.save(workbook := io.BytesIO())
    text = "".join(",".join(map(str, row)) + "\n" for row in [header, *rows]).encode()
    columns = "Image Index;Mass;Patient ID\r\n" + "".join(f'"{row[0]}";{row[2] % 2},0;{row[2]}\r\n' for row in rows)
    items = [{"image": name, "label": [at % 2, 1]} for at, name in enumerate(IMAGES)]
    return {
        "commas.csv": text,
        "semicolons.csv": f"\ufeffA title\r\n\r\n{columns}".encode(),
        "packed.csv.gz": gzip.compress(text, mtime=0),
        "book.xlsx": repacked(workbook.getvalue(), lambda name, content: re.sub(rb"\d{4}-[\dT:-]+Z", b"", content)),
        "list.json": json.dumps({"labels": ["Mass", "Edema"], "training": items[:4], "test": items[4:]}).encode(),
    }


def repacked(archive, change):
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
        for name in old.namelist():
            if "theme" not in name:
                new.writestr(zipfile.ZipInfo(name), change(name, old.read(name)), zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def mutated(content, draw, words):
    """Return `content` with a few bytes, numbers or words overwritten, put in, cut out or repeated."""
    data = bytearray(content)
    for _ in range(draw.choice([1, 1, 2, 3, 6])):
        at, word = draw.randrange(len(data) + 1), draw.choice(words)
        number = struct.pack("<L", draw.choice(NUMBERS))[: draw.choice([1, 2, 4])][:: draw.choice([1, -1])]
        span = draw.choice([1, 2, 8, 40])
        new, replaced = draw.choice(
            [
                *[(draw.randbytes(1), 1), (number, len(number)), (word, len(word))] * 2,
                *[(word, 0), (b"", span), (data[at : at + span] * draw.choice([1, 100]), 0)],
            ]
        )
        data[at : at + replaced] = new
    return bytes(data)


def _damaged(name, content, draw, words):
    if name.endswith(".xlsx") and draw.random() < 0.7:  # past the archive's checksums, to reach the sheet's parser
        part = draw.choice(["sheet1", "sheet1", "sheet1", "workbook", "styles", "Strings", "Types"])
        return repacked(content, lambda member, text: mutated(text, draw, words) if part in member else text)
    return mutated(content, draw, words)


def _read_image(path, draw):
    read_header(path)
    pixels = read_radiograph(path, draw.choice([None, 4, 32]), draw.random() < 0.5, draw.random() < 0.5).pixels
    assert 0 <= pixels.min() <= pixels.max() <= 1


def _read_table(path, draw):
    if path.suffix != ".json":
        read_table(path)
    policy = draw.choice([None, "drop"])
    manifest = load_manifest(
        path.parent / "images", path, "Mass", empty=policy, uncertain=policy, conflict=policy, missing=policy
    )
    assert manifest["image"].is_unique and set(manifest["image"]) <= set(IMAGES)


READERS = {
    "dicom": (dicom_seeds, _read_image, DICOM_WORDS),
    "pictures": (picture_seeds, _read_image, DICOM_WORDS),
    "tables": (table_seeds, _read_table, TABLE_WORDS),
}


def _outcome(read, path, draw):
    try:
        read(path, draw)
    except InputError as error:
        return "fault: the message quotes the header" if re.search("(?i)secret|19470321", str(error)) else "refused"
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"fault: {type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    return "read"


def _work(reader, folder, cases, report):
    make_seeds, read, words = READERS[reader]
    seeds = make_seeds(folder)
    for name, content in seeds.items():
        (folder / name).write_bytes(content)
        assert _outcome(read, folder / name, random.Random(0)) == "read", name
    warnings.simplefilter("ignore")
    used = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (used + EXTRA_MEMORY,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for case in cases:
        draw = random.Random(case)
        name = draw.choice(sorted(seeds))
        path = folder / f"{case}-{name}"
        path.write_bytes(_damaged(name, seeds[name], draw, words))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # unhandled, so it also ends a loop inside a decoder
        outcome = _outcome(read, path, draw)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if not outcome.startswith("fault"):
            path.unlink()
        report.send(outcome)


def fuzz(reader, folder, cases, context=multiprocessing):
    """Try the numbered `cases`; return the count of each outcome, and the faulty files, which stay in `folder`."""
    counts, faults, cases = Counter(), {}, list(reversed(cases))
    while cases:
        results, report = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(reader, folder, cases[::-1], report))
        worker.start()
        report.close()
        while cases and not results.closed:
            try:
                outcome = results.recv()
            except EOFError:
                worker.join()
                assert worker.exitcode < 0, "the fuzzer itself failed"
                outcome = f"fault: {signal.Signals(-worker.exitcode).name}".replace("SIGPROF", "too slow")
                results.close()
            case = cases.pop()
            counts[outcome] += 1
            if outcome.startswith("fault"):
                faults[next(folder.glob(f"{case}-*")).name] = outcome
        worker.join()
    return counts, faults
