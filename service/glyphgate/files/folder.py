"""A folder for each label with a file for each text, or a file for each label."""

import re
from collections.abc import Iterator
from pathlib import Path

from glyphgate.errors import DataError
from glyphgate.files.columns import ColumnFinder
from glyphgate.files.encoding import MARK_BAD_BYTES, decode
from glyphgate.files.lines import PLAIN_ENDINGS
from glyphgate.files.table import Row, Table, listed
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.display import excerpt, visible

_SYSTEM_FILES = ("__macosx", "thumbs.db", "desktop.ini")
_SPLIT = (
    r"(?i:(?:train(?:ing)?|test(?:ing)?|dev(?:elop(?:ment)?)?|val(?:id(?:ation)?)?|eval)"
    r"(?:[-_ ]?(?:set|data))?|(?:训练|测试|验证|开发)(?:集|数据))"
)
_SPLIT_IN_NAME = re.compile(rf"^{_SPLIT}[-_. ]|[-_. ]{_SPLIT}$")
# Anywhere in a name, as in cnews_train, val2017, testA and 训练语料.
_TRAIN_WORD = re.compile(r"(?i)(?<![a-z])(train(ing|set)?|trn)(?![a-z]{2})|训练")
_HELD_OUT_WORD = re.compile(
    r"(?i)(?<![a-z])(test(ing|set)?|tst|dev|val(id(ation)?)?|eval(uation)?|h[eo]ld[-_ ]?out)"
    r"(?![a-z]{2})|测试|验证|开发|评估"
)
_SHARD = re.compile(r"(?i).*\d|.|texts?|labels?|data|src|tgt")
_TABLE_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet", ".gz")
_MOST_BYTES = 4 * (MAX_CHARACTERS + 1)  # no encoding takes more for each character


def read_folder(root: Path, finder: ColumnFinder) -> Table:
    entries = _entries(root)
    folders = {entry.name: _entries(entry) for entry in entries if entry.is_dir()}
    loose = [entry for entry in entries if entry.name not in folders]
    if not folders and (labels := _labels_in_names(loose, finder)):
        return Table(["file", "text", "label"], _lines(labels, finder))
    if not folders and finder.labelled:
        if data := next(filter(_is_data_file, loose), None):
            raise DataError(f"is a folder of data files; name one of them, such as {data}")
        raise DataError(
            "is a folder with no folders in it; name a data file. If each file is named after a "
            "label and holds a text on each line, give --label-column file. If each is one text, "
            "put it in a folder that is named after its label"
        )
    for name, files in folders.items():
        if inner := next((file for file in files if file.is_dir()), None):
            raise DataError(
                f'"{excerpt(name)}" holds the folder "{excerpt(inner.name)}", so it is not a '
                "label's texts; name the folder whose own folders are the labels"
            )
        if any("\ud800" <= character <= "\udfff" for character in name):
            raise DataError(f'the name of the folder "{excerpt(name)}" is not UTF-8; rename it')
    _check_for_splits(root, list(folders), finder)
    if folders and loose:
        names = listed([file.name for file in loose])
        finder.warnings.append(f"files outside the labels' folders are not read: {names}")
    if folders and all(len(files) == 1 for files in folders.values()):
        finder.warnings.append("each folder has one file, and a whole file is read as one text")
    return Table(["file", "text", "label"], _rows(root, folders or {"": loose}, finder))


def _check_for_splits(root: Path, names: list[str], finder: ColumnFinder) -> None:
    """One such name may be a label, as a test or a train is. A pair of them hardly is."""
    train = list(filter(_TRAIN_WORD.search, names))
    held_out = [name for name in names if _HELD_OUT_WORD.search(name) and name not in train]
    is_pair = bool(train and held_out)
    usual = [name for name in names if re.fullmatch(_SPLIT, name.strip())]
    splits = sorted({*usual, *(train + held_out) * is_pair})
    doubt = f"the folders {listed(splits)} are named like parts of a data set, not like labels"
    if finder.labelled and train and (2 * len(usual) > len(names) or len(splits) == len(names)):
        raise DataError(
            f"{doubt}. If they are labels, rename them; otherwise name one of them, such as "
            f"{root / train[0]}"
        )
    if len(splits) > 1 or (splits and splits[0].lower() in ("train", "训练集")):
        finder.warnings.append(f"{doubt}; each of their files is read as one text")


def _is_data_file(file: Path) -> bool:
    """Whether its labels would be inside it, and not in its name."""
    if file.suffix.lower() not in PLAIN_ENDINGS:
        return file.suffix.lower() in _TABLE_ENDINGS
    if re.fullmatch(_SPLIT, file.stem) or not file.is_file():
        return file.is_file()
    with file.open("rb") as stream:
        line = stream.readline(_MOST_BYTES).strip()
    return b"\t" in line or b"__label__" in line


def _labels_in_names(files: list[Path], finder: ColumnFinder) -> dict[Path, str]:
    """Empty unless each file holds one label's texts, as a flag says or train_music.txt does."""
    labels = {file: _SPLIT_IN_NAME.sub("", file.stem).strip() for file in files}
    are_named = len(set(labels.values())) > 1 and all(
        label != file.stem and file.suffix.lower() == ".txt" and not _SHARD.fullmatch(label)
        for file, label in labels.items()
    )
    is_chosen = finder.label.chosen == "file"
    return labels if is_chosen or (are_named and not all(map(_is_data_file, files))) else {}


def _lines(labels: dict[Path, str], finder: ColumnFinder) -> Iterator[Row]:
    for file, label in labels.items():
        name = visible(file.name)
        if file.suffix.lower() not in PLAIN_ENDINGS or name != file.name:
            yield Row(name, [name], problem="not a .txt file with a UTF-8 name; move it out")
            continue
        with file.open("rb") as stream:
            lines = decode(stream, finder.options.encoding, MARK_BAD_BYTES)
            for number, text in enumerate(map(str.strip, lines), 1):
                if text:
                    yield Row(f"{name}: line {number}", [name, text, label], text, (label,))


def _entries(folder: Path) -> list[Path]:
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_FILES
    )


def _rows(root: Path, folders: dict[str, list[Path]], finder: ColumnFinder) -> Iterator[Row]:
    for label, files in folders.items():
        for file in files:
            name, text, problem = file.relative_to(root).as_posix(), "", ""
            try:
                text = _text(file, finder.options.encoding)
            except DataError as error:
                problem = str(error)
            except OSError as error:
                problem = error.strerror or str(error)
            labels = (label.strip(),) if label.strip() else None
            yield Row(visible(name), [name, text, label], text, labels, problem)


def _text(file: Path, encoding: str) -> str:
    if file.suffix.lower() not in PLAIN_ENDINGS or not file.is_file():
        raise DataError("not a .txt file; move it out or, if it is a data file, name it directly")
    if file.stat().st_size > _MOST_BYTES:
        raise DataError(f"the text is over the limit of {MAX_CHARACTERS:,} characters")
    with file.open("rb") as stream:
        return "".join(decode(stream, encoding)).strip()
