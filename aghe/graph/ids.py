"""When two ids are the same. They are text, but 17850.0 is 17850: a column of whole numbers with a gap is saved so."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def id_keys(ids: pa.Array) -> pa.Array:
    """What the spellings of each id have in common."""
    if not pc.any(pc.match_substring(ids, ".0")).as_py():
        return ids
    return pc.replace_substring_regex(ids, r"^(-?\d+)\.0+$", r"\1")


def distinct_ids(ids: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each id once; and (ids,) the position of each among those, or -1 for a null.

    Ids that are all whole numbers lose their ".0". Among others, such as "1.5", each keeps its first spelling.
    """
    spellings = ids.dictionary_encode()
    keys = id_keys(spellings.dictionary).dictionary_encode()
    positions = keys.indices.take(spellings.indices).fill_null(-1).to_numpy()
    if pc.all(pc.match_substring_regex(keys.dictionary, r"^-?\d+$")).as_py():
        return keys.dictionary, positions
    _, firsts = np.unique(keys.indices.to_numpy(), return_index=True)
    return spellings.dictionary.take(firsts), positions
