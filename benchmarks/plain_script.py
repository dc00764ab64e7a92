"""What `aghe run imdb-paper` replaces: pandas, sentence-transformers, PyG and scikit-learn, glued by hand."""

import sys

import numpy as np
import pandas as pd
import torch
from sentence_transformers import SentenceTransformer
from sklearn.cluster import KMeans
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_predict, cross_val_score
from sklearn.svm import SVC
from torch_geometric.nn import MetaPath2Vec

films = pd.read_csv(sys.argv[1]).dropna(subset=["director_name", "actor_1_name"])
films["label"] = films.genres.str.extract("(Action|Comedy|Drama)")
films = films.dropna(subset="label").reset_index(drop=True)
keywords = films.plot_keywords.fillna("").str.replace("|", ", ").tolist()
text = SentenceTransformer("intfloat/e5-small-v2").encode(keywords, prompt="query: ")

edges = {}
around = []
for person, columns in {"director": ["director_name"], "actor": [f"actor_{n}_name" for n in (1, 2, 3)]}.items():
    names = films[columns].stack().dropna()
    film = names.index.get_level_values(0).to_numpy()
    code, _ = pd.factorize(names)
    edges["film", "to", person] = torch.tensor(np.stack([film, code]))
    edges[person, "to", "film"] = edges["film", "to", person].flip(0)
    around.append(pd.DataFrame(text[film]).groupby(code).transform("mean").groupby(film).mean().to_numpy())

model = MetaPath2Vec(edges, 128, list(edges), 79, 6, walks_per_node=10, num_negative_samples=5, sparse=True)
optimiser = torch.optim.SparseAdam(model.parameters(), 0.01)
for walks, noise in model.loader(batch_size=16, shuffle=True):
    optimiser.zero_grad()
    model.loss(walks, noise).backward()
    optimiser.step()

blocks = [np.mean([text, *around], axis=0), model("film").detach().numpy()]
vectors = np.hstack([(block - block.mean(axis=0)) / block.var(axis=0).sum() ** 0.5 for block in blocks])
scores = cross_val_score(SVC(), vectors, films.label, cv=RepeatedStratifiedKFold(n_splits=10, n_repeats=5))
films["predicted"] = cross_val_predict(SVC(), vectors, films.label, cv=10)
films["cluster"] = KMeans(3).fit_predict(vectors)
films.assign(embedding=list(vectors)).to_parquet("films.parquet")
print(f"Micro-F1 {100 * scores.mean():.1f}, with repeated films across folds")
