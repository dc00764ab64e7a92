"""Where two readings of a log remain, `init` names both, with the option that states the other."""

import shlex

from aghe.build.feedback.readings import Guess
from aghe.errors import some
from aghe.recipe.infer.ends import Ends
from aghe.recipe.infer.measures import Measures
from aghe.recipe.infer.orientation import Orientation
from aghe.recipe.infer.source import Source

# The readers offer a recipe's key as the remedy, and there is no recipe yet.
_OPTIONS = {
    "bad_rows": "--skip-bad-rows",
    "encoding": "--encoding NAME",
    "separator =": "--separator TEXT",
    "day_first": "--day-first or --month-first",
}


def with_option(message: str) -> str:
    """A reader's message, and the option of `init` that stands for the key that it names."""
    offered = [option for key, option in _OPTIONS.items() if key in message]
    return f"{message} With init, give {' or '.join(offered)}." if offered else message


def second_readings(source: Source, ends: Ends, orientation: Orientation, measures: Measures) -> list[str]:
    """A sentence for each choice about the log that its values could not settle."""
    user, item = orientation.user.name, orientation.item.name
    doubts = []
    if not orientation.is_sure:
        doubts.append(
            f'"{user}" is taken for the user and "{item}" for the item. It may be the other way round: '
            f"then give {_option('user', item)} {_option('item', user)}."
        )
    if ends.rival:
        end, other = ends.rival
        role = "user" if end is orientation.user else "item"
        doubts.append(_either(role, end.name, other.name))
    for end in ends.both:
        if end.reference and end.reference.rival and not end.is_stated:
            rival = end.reference.rival
            doubts.append(
                f'"{end.name}" is taken for ids of {end.reference.target.name}, only because the numbers run alike. '
                f'"{rival.column}" fits {rival.target.name} as well. Give --user and --item, or name the columns.'
            )
    if measures.other_time:
        doubts.append(_either("time", str(measures.time), measures.other_time))
    if measures.other_weight:
        doubts.append(_either("weight", str(measures.weight), measures.other_weight))
    doubts += [f"a time or weight is left out. {with_option(error)}" for error in measures.errors]
    return [f"In {source.name}, {doubt}" for doubt in doubts]


def unknown_words(relation: str, guess: Guess) -> str:
    """What a log's words were taken for, where they are not known."""
    liked = [word for word in guess.unknown if word in guess.rule.liked]
    seen = [word for word in guess.unknown if word in guess.rule.seen]
    clauses = [f"{some(words, 12)} as {verdict}" for words, verdict in ((liked, "liked"), (seen, "seen")) if words]
    return (
        f'In {relation}, "{guess.rule.column}" has unknown words. The recipe lists {", and ".join(clauses)}. '
        f"Only liked rows teach taste: sort the words in edges.{relation}.feedback."
    )


def _either(role: str, chosen: str, other: str) -> str:
    return f'"{chosen}" is taken for the {role}. It may be "{other}": then give {_option(role, other)}.'


def _option(role: str, column: str) -> str:
    return f"--{role} {shlex.quote(column)}"
