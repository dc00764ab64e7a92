import pytest

from aghe import AgheError
from aghe.recipe.load import built_in_recipes, locate, parse_overrides, read_recipe, validate, with_overrides


def changed(**overrides):
    return validate(with_overrides(read_recipe(locate("imdb")), overrides))


@pytest.mark.parametrize("name", built_in_recipes())
def test_built_in_recipes_are_valid(name):
    assert validate(read_recipe(locate(name))).name == name


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("metapath.windw", 3, 'metapath: there is no key "windw". Did you mean "window"'),
        ("nodes.movie.lable", "x", 'nodes.movie: there is no key "lable". Did you mean "label"'),
        ("metapath.dim", "big", "metapath.dim: this should be a valid integer, not 'big'"),
        ("metapath.dim", 0, "greater than or equal to 1"),
        ("text", "tfidf", "should be a table of keys"),
        ("edges.stars.table", "movie", 'no table "movie". Did you mean "movies"'),
        ("edges.stars.target.column", [], 'needs a "column"'),
        ("edges.stars.target.type", "../x", "cannot be a name"),
        ("edges.stars.target.type", "Movie", "differ only in letter case"),
        ("recommend.relation", "star", 'Did you mean "stars"'),
        ("tables.movies.derive.imdb_id.pattern", "(", "not a regular expression"),
        ("metapath.paths", [["star"]], 'Did you mean "stars"'),
        ("metapath.paths", [["stars", "directed_by"]], "stars ends at actor, and directed_by starts at movie"),
        ("metapath.paths", [["stars"]], "must return: add rev_stars"),
        ("name.more", 1, "is a value, not a table"),
    ],
)
def test_a_mistake_is_named(key, value, message):
    with pytest.raises(AgheError, match=message):
        changed(**{key: value})


def test_set_values_are_toml_or_text():
    given = ["a.b=3", "c = true", "d=org/model", 'e=["x"]', "f=query: "]
    assert parse_overrides(given) == {"a.b": 3, "c": True, "d": "org/model", "e": ["x"], "f": "query:"}
    with pytest.raises(AgheError, match="key=value"):
        parse_overrides(["dim"])


def test_an_unknown_recipe_offers_the_nearest():
    with pytest.raises(AgheError, match='Did you mean "imdb-paper"'):
        locate("imdb_paper")


def test_a_recipe_saved_by_notepad_is_read(tmp_path):
    (tmp_path / "r.toml").write_bytes(b'\xef\xbb\xbfname = "x"\r\n')
    assert read_recipe(tmp_path / "r.toml") == {"name": "x"}
