"""Write the catalogue that defaults are chosen on: the MovieLens films that IMDb 5000 lacks.

python benchmarks/tuning_data.py MOVIES_FOLDER OUT_FOLDER
"""

import sys
from pathlib import Path

import pandas as pd

RECIPE = """\
name = "tuning"

[tables.films]
path = "films.csv"

[tables.ratings]
path = "ratings.csv"

[nodes.film]
table = "films"
id = "movieId"
name = "title"
text = ["title", "plot"]
image = "posters/{imdb_id}.jpg"
numbers = ["year", "votes", "stars"]
label = { column = "genres", split = "|", classes = ["Action", "Comedy", "Drama"] }

[edges.rated]
table = "ratings"
source = { type = "user", column = "userId" }
target = { type = "film", column = "movieId" }
"""


def write_tuning_data(movies: Path, out: Path) -> Path:
    lens = movies / "ml-latest-small"
    films = pd.read_csv(lens / "movies.csv").merge(pd.read_csv(lens / "links.csv", dtype={"imdbId": str}))
    films["imdb_id"] = "tt" + films.imdbId
    benchmark = pd.read_csv(movies / "movie_metadata.csv").movie_imdb_link.str.extract(r"(tt\d+)")[0]
    films = films[~films.imdb_id.isin(benchmark)].merge(pd.read_csv(movies / "plots.csv"), how="left")
    films["year"] = films.title.str.extract(r"\((\d{4})\)\s*$")
    films["title"] = films.title.str.replace(r"\s*\(\d{4}\)\s*$", "", regex=True)
    ratings = pd.read_csv(lens / "ratings.csv")
    ratings = ratings[ratings.movieId.isin(films.movieId)]
    films = films.join(ratings.groupby("movieId").rating.agg(votes="size", stars="mean"), on="movieId")

    out.mkdir(parents=True, exist_ok=True)
    films.to_csv(out / "films.csv", index=False)
    ratings.to_csv(out / "ratings.csv", index=False)
    if not (out / "posters").exists():
        (out / "posters").symlink_to((movies / "posters").resolve())
    (out / "aghe.toml").write_text(RECIPE)
    return out / "aghe.toml"


if __name__ == "__main__":
    print(write_tuning_data(Path(sys.argv[1]), Path(sys.argv[2])))
