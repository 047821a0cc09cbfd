"""The tag-to-class table: the built-in rows, and a user's own."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from kg.store import terms
from kg.store.classes import local_name
from ontology import EntityClass
from ontology.classes import FOLDER
from ontology.spellings import fold
from scenedata.errors import suggestion
from scenedata.names import DSO, expand
from scenedata.report import log
from scenedata.userfiles import read_user_table, refuse

ANY_VALUE = "*"
_DENIALS = ("no", "none")
_NO_CLASS = "none"
_TAG = ["key", "value"]
_USER_COLUMNS = [*_TAG, "class", "parent"]
_HINTS = {
    "key": "Give a tag's key, such as amenity.",
    "value": f"Write {ANY_VALUE} for any value.",
    "class": f"Write {_NO_CLASS} to switch a tag off.",
}


@dataclass(frozen=True)
class TagTable:
    """``rows`` has ``key``, ``value`` and ``class`` (an IRI). ``classes`` holds every map feature class."""

    rows: pd.DataFrame
    classes: dict[str, EntityClass]
    minted: list[EntityClass]

    def mapped(self, tags: pd.DataFrame, *, roads: bool | None = None) -> pd.Series:
        """The elements of ``tags`` that get a class: any, a class of road, or any but a class of road."""
        rows = self.rows if roads is None else self.rows[self.rows["class"].map(self._is_road) == roads]
        any_value = tags["key"].isin(rows.loc[rows["value"] == ANY_VALUE, "key"])
        matches = [tags.merge(rows[_TAG]), tags[any_value & ~tags["value"].isin(_DENIALS)]]
        return pd.concat(matches)["element"].drop_duplicates()

    def selection(self) -> list[tuple[str, str, bool]]:
        """All of the table that reading an extract depends on."""
        rows = self.rows
        return sorted(set(zip(rows["key"], rows["value"], map(self._is_road, rows["class"]), strict=True)))

    def _is_road(self, iri: str) -> bool:
        ancestors = [iri]
        for ancestor in ancestors:
            parents = self.classes[ancestor].parents if ancestor in self.classes else ()
            ancestors += [parent for parent in parents if parent not in ancestors]
        return DSO + "Road" in ancestors


def tag_table(user_tags: pd.DataFrame, catalogue: dict[str, EntityClass], base: str) -> TagTable:
    """The built-in table, in which the rows of :func:`read_user_tags` replace those for the same tag."""
    built_in = pd.read_csv(FOLDER / "osm_tags.csv", dtype="str", keep_default_na=False)
    built_in["class"] = DSO + built_in["class"]
    replaced = pd.MultiIndex.from_frame(built_in[_TAG]).isin(pd.MultiIndex.from_frame(user_tags[_TAG]))
    rows = pd.concat([built_in[~replaced], user_tags.loc[user_tags["class"] != "", built_in.columns]])
    new = user_tags.loc[user_tags["parent"] != "", ["class", "parent"]].drop_duplicates()
    minted = [
        EntityClass(iri, unquote(iri.removeprefix(_minted_prefix(base))), (parent,), "map_feature")
        for iri, parent in new.itertuples(index=False)
    ]
    classes = {iri: each for iri, each in catalogue.items() if each.kind == "map_feature"}
    rows = rows.drop_duplicates().sort_values(list(rows.columns), ignore_index=True)
    return TagTable(rows, classes | {each.iri: each for each in minted}, minted)


def no_user_tags() -> pd.DataFrame:
    """What :func:`read_user_tags` would return for a table without rows."""
    return pd.DataFrame(columns=_USER_COLUMNS, dtype="str")


def read_user_tags(path: Path, catalogue: dict[str, EntityClass], base: str) -> pd.DataFrame:
    """A user's ``key``, ``value``, ``class`` and ``parent``, the last two as IRIs.

    ``class`` is empty where a tag is switched off, and ``parent`` is filled just for classes made here.
    """
    rows = read_user_table(path, [*_TAG, "class"], optional=["parent"])
    rows = rows.reindex(columns=_USER_COLUMNS, fill_value="").apply(
        lambda column: column.str.strip().str.normalize("NFC")
    )
    for name in (*_TAG, "class"):
        refuse(path, rows[name], rows[name] == "", f"is empty. {_HINTS[name]}")
    refuse(path, rows["key"], rows["key"].str.contains("="), "holds an =; the value has its own column.")

    prefix = _minted_prefix(base)
    declared = {iri: each for iri, each in catalogue.items() if not iri.startswith(prefix)}
    features = {iri: each for iri, each in declared.items() if each.kind == "map_feature"}
    named = {fold(name): iri for iri, each in features.items() for name in (local_name(iri), each.label)}
    others = {fold(local_name(iri)) for iri in declared if iri.startswith(DSO)}

    def known(name: str) -> str | None:
        return expand(name) if expand(name) in features else named.get(fold(name))

    named[_NO_CLASS] = ""
    is_new = rows["class"].map(known).isna()
    taken = rows["class"].str.removeprefix("dso:").map(fold).isin(others)
    refuse(path, rows["class"], is_new & taken, "is not a map feature; give the map's class another name.")
    is_iri = rows["class"].str.contains(":", regex=False)
    refuse(
        path, rows["class"], is_new & is_iri, "is not a known map feature; a new class takes a plain name."
    )
    for name in rows.loc[is_new, "class"]:
        if known(name) is None:
            named[fold(name)] = prefix + terms.segment(name)
            log.warning("%s: %r is a new class.%s", path, name, suggestion(name, map(local_name, features)))
    classes = rows["class"].map(known)
    stated = rows["parent"].mask(rows["parent"] == "")
    first = stated.groupby(classes).transform("first").fillna("MapFeature")
    parents = stated.fillna(first).map(known)
    refuse(path, rows["parent"], ~parents.isin(features) & is_new, "is not a known class of map feature.")
    refuse(path, rows["parent"], (parents != first.map(known)) & is_new, "is a second parent for its class.")
    resolved = rows.assign(**{"class": classes, "parent": parents.where(is_new, "")}).astype("str")
    return resolved.drop_duplicates().sort_values(_USER_COLUMNS, ignore_index=True)


def _minted_prefix(base: str) -> str:
    return f"{base}map-class/"
