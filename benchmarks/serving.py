"""Serving, beside a scikit-learn pipeline of TF-IDF and a logistic model for each label.

    python -m benchmarks.serving row      # one row in Python
    python -m benchmarks.serving load     # requests a second and latency, under load from wrk
    python -m benchmarks.serving soak --minutes 10    # a steady load while the model file is replaced

Servers run in processes of their own, on loopback. `--encoder auto` measures a model with the encoder.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import httpx
import joblib
import numpy as np
import pandas as pd
import psutil

from benchmarks.harness import data_file, print_table

HELD_OUT = 300
WRK_SCRIPT = """
local bodies, sent = {}, 0
for line in io.lines("%s") do bodies[#bodies + 1] = line end
request = function()
  sent = sent + 1
  return wrk.format("POST", "/predict", {["Content-Type"] = "application/json"}, bodies[sent %% #bodies + 1])
end
done = function(summary, latency)
  local e = summary.errors
  print("result", summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
        latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def read_texts(name: str, rows: int) -> tuple[pd.DataFrame, list[str]]:
    """Training rows with lists of tags, and other texts to predict."""
    if name == "goemotions":
        frame = pd.read_csv(data_file("goemotions.tsv.gz"), sep="\t", names=["text", "tags", "id"], dtype=str)
    else:
        frame = pd.read_csv(data_file(f"text/{name}.csv.gz"))
    frame = frame.assign(tags=frame.tags.fillna("").str.findall("[^|,]+"))[["text", "tags"]].dropna()
    frame = frame.sample(frac=1, random_state=0)
    return frame[HELD_OUT : HELD_OUT + rows], frame.text[:HELD_OUT].tolist()


def train_ours(frame: pd.DataFrame, encoder: str, path: Path) -> Path:
    from labelweave import Tagger, Weave

    if not path.exists():
        Tagger(Weave(encoder=encoder)).fit(frame.text, frame.tags).model_.save(path)
    return path


def train_peer(frame: pd.DataFrame, path: Path) -> Path:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.preprocessing import MultiLabelBinarizer

    if not path.exists():
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
        per_label = OneVsRestClassifier(LogisticRegression(C=10, solver="liblinear", dual=True))
        binarizer = MultiLabelBinarizer()
        pipeline = make_pipeline(make_union(words, characters), per_label)
        joblib.dump((pipeline.fit(frame.text, binarizer.fit_transform(frame.tags)), binarizer.classes_), path)
    return path


class Peer:
    """The pipeline in the place of a watcher and its model, so that everything else is the same server."""

    most_rows = 1000

    def __init__(self, path: Path, batches: bool = True) -> None:
        (self.pipeline, self.names), self.batches, self.current = joblib.load(path), batches, self

    def answer(self, rows: list[dict]) -> list[dict]:
        scores = self.pipeline.predict_proba([row["text"] for row in rows])
        return [{"labels": self.names[row > 0.5].tolist(), "review": False} for row in scores]

    def predict(self, requests: list) -> list:
        if not self.batches:
            return [self.answer(request.rows) for request in requests]
        answers = iter(self.answer([row for request in requests for row in request.rows]))
        return [list(islice(answers, len(request.rows))) for request in requests]


def serve_peer(path: str, batches: str, _: str, port: str) -> None:
    from labelweave.service import app, server

    peer = Peer(Path(path), batches == "batched")
    server.run(app.create_app(peer), server.bind("127.0.0.1", int(port), has_token=False), "the pipeline")


@contextmanager
def running_server(*command: str | Path) -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([sys.executable, *command, "--port", str(port)], stderr=subprocess.DEVNULL)
    try:
        for _ in range(1200):
            if process.poll() is not None:
                sys.exit(f"The server did not start: {command}")
            try:
                httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
                break
            except httpx.TransportError:
                time.sleep(0.25)
        yield f"http://127.0.0.1:{port}", psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


def our_server(model: Path) -> tuple[str | Path, ...]:
    return "-c", "from labelweave.cli.main import main; main()", "serve", model


def one_row(model: Path, peer: Path, texts: list[str]) -> None:
    from labelweave import load_model

    ours, theirs = load_model(model), Peer(peer)
    ways = {
        "labelweave, a dict": lambda text: ours.predict({"text": text}),
        "labelweave, a data frame": lambda text: ours.predict(pd.DataFrame({"text": [text]})),
        "pipeline": lambda text: theirs.answer([{"text": text}]),
    }
    medians = {}
    for turn, (name, predict) in enumerate(ways.items()):
        seconds = []
        for text in texts[:20] + texts:
            # The text is new each time, so that no cache can answer.
            started = time.perf_counter()
            predict(f"{text} {turn}{len(seconds)}")
            seconds.append(time.perf_counter() - started)
        medians[name] = 1000 * float(np.median(seconds[20:]))
    rows = ([name, f"{ms:.2f}", f"{medians['pipeline'] / ms:.1f}"] for name, ms in medians.items())
    print_table(["One row", "Median, ms", "Times faster than the pipeline"], rows)


def load(model: Path, peer: Path, texts: list[str], folder: Path, seconds: int, clients: list[int]) -> None:
    bodies = (json.dumps({"rows": [{"text": f"{text} {turn}"}]}) for turn in range(100) for text in texts)
    (folder / "bodies").write_text("\n".join(bodies))
    (folder / "post.lua").write_text(WRK_SCRIPT % (folder / "bodies"))
    servers = {
        "labelweave": our_server(model),
        "pipeline, with batching": ("-m", "benchmarks.serving", "peer", peer, "batched"),
        "pipeline, one request at a time": ("-m", "benchmarks.serving", "peer", peer, "single"),
    }

    def measure() -> Iterator[list[str]]:
        for name, command in servers.items():
            with running_server(*command) as (url, _):
                for count in clients:
                    wrk = ["wrk", "-t1", f"-c{count}", f"-d{seconds}s", "--timeout=10s", "-s"]
                    output = subprocess.check_output([*wrk, folder / "post.lua", url], text=True)
                    rate, median, slowest, failed = map(float, output.partition("result")[2].split())
                    yield [
                        name,
                        str(count),
                        f"{rate:,.0f}",
                        f"{median:.1f}",
                        f"{slowest:.1f}",
                        f"{failed:.0f}",
                    ]

    print_table(["Server", "Clients", "Requests a second", "Median, ms", "99%, ms", "Failed"], measure())


def soak(
    models: list[Path], texts: list[str], folder: Path, minutes: float, rate: float, every: float
) -> bool:
    """Replaces the file every `every` seconds. Each fifth replacement is cut short, and must be refused."""
    live, staged = folder / "live.model", folder / "staged.model"
    shutil.copy(models[0], live)
    statuses: list[int | str] = []
    memory, loads = [], set()
    with running_server(*our_server(live)) as (url, process), httpx.Client(trust_env=False) as http:

        def send(text: str) -> None:
            try:
                response = http.post(f"{url}/predict", json={"rows": [{"text": text}]}, timeout=30)
                statuses.append(response.status_code)
            except httpx.HTTPError as error:
                statuses.append(type(error).__name__)

        started, swaps = time.monotonic(), 0
        with ThreadPoolExecutor(8) as senders:
            for number in range(int(60 * minutes * rate)):
                time.sleep(max(0.0, started + number / rate - time.monotonic()))
                senders.submit(send, f"{texts[number % len(texts)]} {number}")
                if number / rate >= (swaps + 1) * every:
                    memory.append(process.memory_info().rss / 2**20)
                    metrics = http.get(f"{url}/metrics", timeout=30).text
                    loads.update(re.findall(r"(?m)^labelweave_model_loaded_\w+ (.*)", metrics))
                    swaps += 1
                    shutil.copy(models[swaps % len(models)], staged)
                    if swaps % 5 == 0:
                        os.truncate(staged, staged.stat().st_size // 2)
                    staged.replace(live)
    parts = [f"{np.median(part):.0f}" for part in np.array_split(memory, 5) if len(part)]
    print(f"Statuses: {dict(Counter(statuses))}. Files: {swaps}. Switches seen: {len(loads) - 1}.")
    print(f"Median memory in each fifth of the run, MB: {', '.join(parts)}")
    return set(statuses) == {200} and len(loads) > 1


def main() -> None:
    if sys.argv[1:2] == ["peer"]:
        serve_peer(*sys.argv[2:])
        return
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("modes", nargs="+", choices=["row", "load", "soak"])
    parser.add_argument("--data", choices=["banking", "goemotions", "reuters"], default="banking")
    parser.add_argument("--rows", type=int, default=20_000, help="the most training rows")
    parser.add_argument("--encoder", default="none")
    parser.add_argument("--models", type=Path, help="a folder that keeps the trained models between runs")
    parser.add_argument("--seconds", type=int, default=5, help="of each load")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 8, 64])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=20, help="requests a second in the soak")
    parser.add_argument("--swap-seconds", type=float, default=10)
    given = parser.parse_args()
    frame, texts = read_texts(given.data, given.rows)
    with tempfile.TemporaryDirectory() as temporary:
        folder, stem = Path(temporary), f"{given.data}-{len(frame)}"
        kept = given.models or folder
        kept.mkdir(parents=True, exist_ok=True)
        model = train_ours(frame, given.encoder, kept / f"{stem}-{Path(given.encoder).name}.model")
        if "row" in given.modes:
            one_row(model, train_peer(frame, kept / f"{stem}.joblib"), texts)
        if "load" in given.modes:
            peer = train_peer(frame, kept / f"{stem}.joblib")
            load(model, peer, texts, folder, given.seconds, given.clients)
        if "soak" in given.modes:
            other = train_ours(frame[20:], given.encoder, model.with_suffix(".other.model"))
            sys.exit(not soak([model, other], texts, folder, given.minutes, given.rate, given.swap_seconds))


if __name__ == "__main__":
    main()
