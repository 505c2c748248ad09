"""A generated study, held in the forms that each stage starts from."""

import shutil
from functools import cached_property
from itertools import product
from pathlib import Path
from string import ascii_lowercase, digits
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from scipy import sparse

import polargpu
from benchmarks import peers
from benchmarks.measure import ROOT
from polargpu import synthetic
from polargpu.io.follows import read_follows
from polargpu.models.sentiment import DEFAULT_MODEL
from polargpu.models.stance import ENGLISH_MODEL
from polargpu.runtime.device import choose
from polargpu.sections.registry import load_study
from polargpu.study.inputs import sources_of


class Workload:
    """The files are kept in `folder`, so that several processes generate them once."""

    def __init__(self, folder: Path, users: int, members: int = synthetic.PAPER_MEMBERS, **options: Any) -> None:
        self.folder, self.users, self.options = folder, users, {"members": members, "days": 365, **options}
        self.bin_floor = max(5, min(1000, users // 1821))
        self.directions = np.random.default_rng(0).normal(size=(16, 3))

    def fresh(self, name: str) -> Path:
        """An empty folder, so that no run finds an earlier one's cache."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir()
        return self.folder / name

    @cached_property
    def study(self) -> Path:
        if not (self.folder / "study.toml").exists():
            synthetic.generate(self.folder, users=self.users, suffix="csv", **self.options)
        return self.folder / "study.toml"

    @cached_property
    def handles(self) -> Path:
        """The edge list with text in place of numbers for its users."""
        path, draft = self.study.with_name("handles.csv"), self.study.with_name("draft.csv")
        if not path.exists():
            options = arrow_csv.ConvertOptions(column_types={"follower": pa.string()})
            edges = arrow_csv.open_csv(self.study.with_name("follows.csv"), convert_options=options)
            with arrow_csv.CSVWriter(draft, edges.schema) as writer:
                for batch in edges:
                    names = pc.binary_join_element_wise("User", pc.utf8_slice_codeunits(batch[0], 0, 10), "_")
                    writer.write_batch(batch.set_column(0, "follower", names))
            draft.rename(path)
        return path

    @cached_property
    def json_lines(self) -> Path:
        """The edge list with one JSON record a line."""
        path = self.study.with_name("follows.jsonl")
        if not path.exists():
            draft = path.with_stem("draft")
            with draft.open("w", encoding="utf-8") as file:
                for part in pd.read_csv(self.study.with_name("follows.csv"), dtype="str", chunksize=1 << 20):
                    part.to_json(file, orient="records", lines=True)
            draft.rename(path)
        return path

    @cached_property
    def matrix(self) -> sparse.csr_array:
        path = self.study.with_name("matrix.npz")
        if not path.exists():
            graph = read_follows(sources_of(load_study(self.study))["follows"], False, choose("cpu")).graph
            sparse.save_npz(path, graph.matrix[graph.degrees >= 3][: self.users], compressed=False)
        return sparse.load_npz(path)

    @cached_property
    def positions(self) -> np.ndarray:
        path = self.study.with_name("positions.npy")
        if not path.exists():
            np.save(path, polargpu.embed(self.matrix, device="cpu").users.to_numpy())
        return np.load(path)

    @cached_property
    def projections(self) -> np.ndarray:
        """The users along 16 directions, one contiguous column each."""
        return (self.directions @ self.positions.T).T

    @cached_property
    def labels(self) -> dict[str, np.ndarray]:
        """The rows of 172 labels, each used by 0.1% to 5% of the users."""
        rng = np.random.default_rng(0)
        sizes = (self.users * np.geomspace(0.001, 0.05, 172)).astype(int) + 1
        return {f"label {k}": np.sort(rng.choice(self.users, size, replace=False)) for k, size in enumerate(sizes)}

    @cached_property
    def bios(self) -> pd.Series:
        options = arrow_csv.ConvertOptions(include_columns=["bio"], strings_can_be_null=True)
        batches = arrow_csv.open_csv(self.study.with_name("users.csv"), convert_options=options)
        return pd.Series(pa.chunked_array([batch[0] for batch in batches])[: self.users].drop_null(), dtype="str")

    @cached_property
    def converted_model(self) -> Path:
        folder = self.study.with_name("ctranslate2")
        if not folder.exists():
            peers.convert_for_ctranslate2(DEFAULT_MODEL, folder)
        return folder

    @cached_property
    def model(self) -> tuple[str, str]:
        """The default model if it is on this machine, else one of its shape. Also says which."""
        import torch
        import transformers
        from huggingface_hub import try_to_load_from_cache

        if isinstance(try_to_load_from_cache(DEFAULT_MODEL, "model.safetensors"), str):
            return DEFAULT_MODEL, "the default model"
        folder, carried = self.study.with_name("model"), ROOT / ".offline/vocab.txt"
        if not folder.exists():
            torch.manual_seed(0)
            config = transformers.BertConfig(vocab_size=105_879, num_labels=5)
            model = transformers.BertForSequenceClassification(config)
            model.classifier.bias.data[0] = 5  # or chance would decide how many close calls are redone
            model.save_pretrained(folder)
            if carried.exists():
                shutil.copy(carried, folder)
            else:
                pieces = ["".join(p) for size in (1, 2, 3) for p in product(ascii_lowercase, repeat=size)] + [*digits]
                special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
                (folder / "vocab.txt").write_text("\n".join([*special, *pieces, *(f"##{p}" for p in pieces)]))
        return str(
            folder
        ), f"seeded random weights with no close calls, {'the real' if carried.exists() else 'a made-up'} vocabulary"

    @cached_property
    def stance_model(self) -> tuple[str, str]:
        """As `model`. The shape and the tokenizer are the real model's, carried in .offline/stance."""
        import torch
        import transformers
        from huggingface_hub import try_to_load_from_cache

        if isinstance(try_to_load_from_cache(ENGLISH_MODEL, "model.safetensors"), str):
            return ENGLISH_MODEL, "the default model"
        folder = self.study.with_name("stance")
        if not folder.exists():
            shutil.copytree(ROOT / ".offline/stance", folder)
            torch.manual_seed(0)
            config = transformers.AutoConfig.from_pretrained(folder)
            transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
        return str(folder), "seeded random weights, the real tokenizer"
