"""The column that names each node."""

from aghe.recipe.infer import words
from aghe.recipe.infer.profile import Profile

MAX_TITLE_WORDS = 20


def find_name_column(node_type: str, profiles: list[Profile]) -> str | None:
    """A column that is called a name or title; or else the first short text that differs from node to node."""

    def merit(profile: Profile) -> tuple[bool, bool, float, bool, bool]:
        own = set(words.words(profile.name))
        # "director_name" and "colour_name" name something else.
        foreign = own & (words.CREDIT | words.GROUPING | {"file", "option"}) - set(words.words(node_type))
        is_called_so = bool(own & words.NAME and not foreign)
        is_prose = words.is_a(profile.name, words.PROSE)
        return is_called_so, not is_prose, round(profile.fill, 1), "original" not in own, profile.word_count > 1.2

    options = [profile for profile in profiles if _may_name(profile)]
    return max(options, key=merit).name if options else None


def _may_name(profile: Profile) -> bool:
    if profile.fill <= 0.5 or profile.holds_lists or profile.flaw or profile.is_private:
        return False
    if words.hints(profile.name, words.NAME):
        # Sizes and colours of one product share its name.
        is_of_items = words.identifies(profile.name, words.ITEM)
        return profile.kind in ("phrase", "prose", "list", "code") and profile.variety > (0.2 if is_of_items else 0.5)
    if profile.kind not in ("phrase", "prose") or profile.variety <= 0.9 or profile.named_like_an_id:
        return False
    # A shop's "Description" is the name where it is as short as one.
    longest = 7 if words.is_a(profile.name, words.PROSE) else MAX_TITLE_WORDS
    return profile.word_count <= longest and not profile.is_one_phrase
