import pytest

from monai_reshape.errors import InputError
from monai_reshape.tables import list_files


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("a", "images/a.dcm"),
        ("a.png", "images/a.jpg"),
        ("a.dcm", "images/a"),
        ("a", "a.nii.gz"),
        ("IMAGES/A.PNG", "images/a.png"),
        (r".\images\a.png", "images/a.png"),
        (r"C:\Users\me\scans\a.png", "images/a.png"),
        ("/mnt/old/images/a.png", "images/a.png"),
        ("top/p1/view.jpg", "p1/view.jpg"),
        ("p1/view.jpg", "top/p1/view.jpg"),
        ("old/p1/view.jpg", "new/p1/view.jpg"),
        ("7", "0007.png"),
        ("7.0", "0007.png"),
        ("007", "7.png"),
        ("1.2.840.10", "s/1.2.840.10.dcm"),
        ("Zu\u0308rich.png", "Zürich.png"),
    ],
)
def test_a_name_finds_its_file(data, name, file):
    data.images(file, "p2/view.jpg", "1.2.840.1.dcm", "images/a.json", "masks/b.png", "70.png")
    assert data.load(f"image,label\n{name},1\n", 1)["image"].tolist() == [file]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("a.png", ["x/a.png", "y/a.jpg"]),
        ("a.png", ["x/a.jpg", "masks/a.png"]),
        ("007", ["007.png", "7.png"]),
        ("A", ["x/A.png", "y/a.png"]),
    ],
)
def test_the_closest_spelling_wins_but_no_mask(data, name, files):
    data.images(*files)
    assert data.load(f"image,label\n{name},1\n", 1)["image"].tolist() == files[:1]


@pytest.mark.parametrize(
    ("names", "files", "message"),
    [
        (["a"], ["x/a.png", "y/a.png"], "'a' could be x/a.png or y/a.png"),
        (["a"], ["a.png", "a.dcm"], "could be a.dcm or a.png"),
        (["7"], ["07.png", "007.png"], "could be"),
        (["07", "007"], ["7.png"], "both lead to the file 7.png"),
        (["x/1.png", "y/1.png"], ["1.png"], "both lead to the file 1.png"),
        (["p1/v.jpg", "p2/v.jpg"], ["p1/v.jpg"], r"1 of 2 images are not in .*p2/v.jpg \(row 3\)"),
        (["test/1.png"], ["train/1.png"], "none of its 1 images"),
        (["a", ""], ["a.png"], "row 3: no image is named"),
    ],
)
def test_no_row_gets_another_image(data, names, files, message):
    data.images(*files)
    with pytest.raises(InputError, match=message):
        data.load("image,label\n" + "".join(f"{name},1\n" for name in names), 1)


def test_missing_images_are_reported_at_once_and_briefly(data):
    data.images("0.png", "1.png")
    text = "image,label\n" + "".join(f"{n}.png,{n % 2}\n" for n in range(500))
    with pytest.raises(InputError, match=r"498 of 500 images.*and 488 more") as error:
        data.load(text, 1)
    assert len(str(error.value)) < 600
    manifest = data.load(text, 1, missing="drop")
    assert manifest["image"].tolist() == ["0.png", "1.png"]
    assert any("dropped 498" in note for note in manifest.attrs["notes"])


@pytest.mark.parametrize(
    "text",
    [
        "id,filename,label\n2,1.png,1\n1,2.png,0\n",
        "id,Röntgen,mask,label\n2,1.png,2.png,1\n1,2.png,1.png,0\n",
        "path,image_name,label\nsome/folder,1,1\nsome/folder,2,0\n",
        "image,path,label\n1,1.png,1\n2,2.png,0\n",
        "name,image_id,label\nAnn Lee,1,1\nBo Yu,2,0\n",
        "patient_id,label\n1,1\n2,0\n",
    ],
)
def test_the_image_column_is_the_one_that_leads_to_the_files(data, text):
    data.images("1.png", "2.png")
    assert data.load(text, 1).set_index("image")["label"].to_dict() == {"1.png": True, "2.png": False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,file,label\n1,2,1\n2,1,0\n", "choose one with image_column"),
        ("id,filename,label\n1,x.png,1\n2,y.png,0\n", "none of its 2 images"),
        ("name,label\nAnn Lee,1\n", "has no column 'image'; its columns are name, label; name the right one"),
        ("1.png,1\n2.png,0\n", "has no header"),
        ("image,label\n", "no rows"),
    ],
)
def test_an_unclear_image_column(data, text, message):
    data.images("1.png", "2.png")
    with pytest.raises(InputError, match=message):
        data.load(text, 1)


def test_list_files_skips_clutter_and_follows_links_but_not_loops(data, tmp_path):
    data.images("b/2.png", "a.png", ".hidden/3.png", "b/._2.png", "__MACOSX/a.png", "Thumbs.db", "../other/4.png")
    (data.folder / "linked").symlink_to(tmp_path / "other")
    (data.folder / "b/up").symlink_to(data.folder)
    (tmp_path / "other/back").symlink_to(data.folder)
    assert list_files(data.folder) == ["a.png", "b/2.png", "linked/4.png"]
    with pytest.raises(InputError, match="does not exist"):
        list_files(tmp_path / "nowhere")
