"""Sentence embeddings and a cosine index. Usable alone; torch and FAISS are imported on first use."""

from retrieval.embedder import Embedder
from retrieval.errors import RetrievalError
from retrieval.index import Hit, Index

__all__ = ["Embedder", "Hit", "Index", "RetrievalError"]
