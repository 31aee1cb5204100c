"""Columns of texts and of pictures, as the embeddings of pretrained models."""

import hashlib
import io
import os
import warnings
from abc import abstractmethod
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from platformdirs import user_cache_path
from tqdm import tqdm

from metricprop import DataWarning, InputError
from metricprop.interfaces import ColumnKind, Floats, Ints, check_count
from metricprop_pretrained._store import available, embeddings, pinned

_NAMED = 5  # unreadable cells


class Pretrained(ColumnKind):
    """What both kinds share. The state is the model's name and revision, and the vectors' length.

    Attributes:
        model: A name on Hugging Face, or a folder.
        revision: A branch, tag or commit. A fit pins the commit that this then means.
        device: As PyTorch names it. None takes a GPU if there is one.
        cache: Whether to keep the embeddings on disk.
        batch_size: How many cells the model is given at once.
    """

    model: str = ""
    revision: str | None = None
    device: str | None = None
    cache: bool = True
    batch_size: int = 32

    def validate(self) -> None:
        check_count(self, "batch_size")

    def fit(self, cells: Any, targets: Floats, groups: Ints | None) -> tuple[str, str, int]:
        source = pinned(self.model, self.revision)
        for start in range(len(cells)):
            if (vector := self._vectors(cells[start : start + 1], *source)[0]) is not None:
                return *source, len(vector)
        raise InputError(
            f"No cell of {cells.name!r} can be read, such as {cells.iloc[0]!r} from {Path.cwd()}."
        )

    def transform(self, cells: Any, state: tuple[str, str, int]) -> Floats:
        vectors, blank = self._vectors(cells, *state[:2]), np.full(state[2], np.nan)
        if len(lost := cells[[vector is None for vector in vectors]]):
            named = ", ".join(f"{cell!r} (row {row})" for row, cell in lost[:_NAMED].items())
            message = (
                f"{len(lost):,} of {cells.name!r} cannot be read, and count as missing: {named}."
            )
            warnings.warn(message, DataWarning, stacklevel=1)
        return np.array([blank if vector is None else vector for vector in vectors], np.float64)

    def _vectors(self, cells: Any, model: str, revision: str) -> list[Any]:
        """Return each cell's unit vector or None, and run the model only for new contents."""
        folder = Path(os.environ.get("METRICPROP_CACHE") or user_cache_path("metricprop"))
        prefix, found = f"{type(self).__name__} {model} {revision} ".encode(), [None] * len(cells)
        # Texts of like length need less padding.
        order = np.argsort(cells.astype(str).str.len().to_numpy(), kind="stable")
        starts = range(0, len(cells), self.batch_size)
        with embeddings(folder if self.cache else None) as store:
            for start in tqdm(
                starts, f"Embedding {cells.name}", disable=None, delay=1, leave=False
            ):
                new = {}
                for place in order[start : start + self.batch_size]:
                    if (content := self._content(cells.iloc[place])) is None:
                        continue
                    key = hashlib.sha256(prefix + content).digest()
                    known = store.execute("SELECT vector FROM vectors WHERE key = ?", [key])
                    if row := known.fetchone():
                        found[place] = row[0]
                    elif (opened := self._opened(content)) is not None:
                        new[place] = key, opened
                if new:
                    network = _network(type(self), model, revision, self.device)
                    vectors = self._embed(network, [opened for _, opened in new.values()])
                    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
                    for place, vector in zip(new, vectors.astype("<f4"), strict=True):
                        found[place] = vector.tobytes()
                    rows = [(key, found[place]) for place, (key, _) in new.items()]
                    with store:
                        store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
        return [each and np.frombuffer(each, "<f4") for each in found]

    @abstractmethod
    def _content(self, cell: Any) -> bytes | None:
        """Return all that decides a cell's embedding, or None if it cannot be had."""

    @abstractmethod
    def _opened(self, content: bytes) -> Any:
        """Return the model's input, or None."""

    @staticmethod
    @abstractmethod
    def load(model: str, revision: str | None, device: str) -> Any:
        """Return the network. It runs no code of the model's, and reads no pickle."""

    @abstractmethod
    def _embed(self, network: Any, inputs: list[Any]) -> Any:
        """Return an array with a row for each input."""


@lru_cache(2)
def _network(kind: type[Pretrained], model: str, revision: str, device: str | None) -> Any:
    import torch

    pinned(model, revision)
    usual = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    with available(model, revision):
        return kind.load(model, None if Path(model).is_dir() else revision, device or str(usual))


class SentenceKind(Pretrained):
    """Free text, as the embedding of a sentence transformer (Reimers and Gurevych, 2019)."""

    model: str = "intfloat/e5-small-v2"

    def _content(self, cell: Any) -> bytes:
        return " ".join(str(cell).split()).encode(errors="replace")

    def _opened(self, content: bytes) -> str:
        return content.decode()

    @staticmethod
    def load(model: str, revision: str | None, device: str) -> Any:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(
            model, revision=revision, device=device, trust_remote_code=False,
            model_kwargs={"use_safetensors": True},
        )  # fmt: skip

    def _embed(self, network: Any, inputs: list[Any]) -> Any:
        return network.encode(inputs, batch_size=len(inputs), show_progress_bar=False)


class ImageKind(Pretrained):
    """Paths of pictures, as the pooled output of a model such as DINOv2 (Oquab et al., 2023).

    Attributes:
        folder: Where relative paths start.
    """

    model: str = "facebook/dinov2-small"
    folder: str = "."

    def _content(self, cell: Any) -> bytes | None:
        path = Path(self.folder, str(cell).strip()).expanduser()
        try:
            return path.read_bytes() if path.is_file() else None
        except OSError:
            return None

    def _opened(self, content: bytes) -> Any:
        try:
            picture = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
            if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip to white
                picture = Image.fromarray((np.asarray(picture) // 257).astype(np.uint8))
            white = Image.new("RGBA", picture.size, "white")
            return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            return None

    @staticmethod
    def load(model: str, revision: str | None, device: str) -> Any:
        from transformers import AutoImageProcessor, AutoModel

        source = {"revision": revision, "trust_remote_code": False}
        network = AutoModel.from_pretrained(model, use_safetensors=True, **source)
        return AutoImageProcessor.from_pretrained(model, **source), network.to(device).eval()

    def _embed(self, network: Any, inputs: list[Any]) -> Any:
        import torch

        processor, network = network
        with torch.inference_mode():
            pixels = processor(images=inputs, return_tensors="pt").to(network.device)
            return network(**pixels).pooler_output.flatten(1).float().cpu().numpy().copy()
