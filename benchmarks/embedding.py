"""`Encoder.encode` against sentence-transformers (ST) on each of its back ends."""

import argparse
import random
import statistics
import sys
import tempfile

import workloads
from harness import forward_gflop, header, matmul_peak, row, run, serve_if_worker, timed

# Name: (back end, file within the exported folder).
PEERS = {
    "ST ONNX": ("onnx", "onnx/model.onnx"),
    "ST OpenVINO": ("openvino", "openvino/openvino_model.xml"),
    "ST OpenVINO, float32 forced": ("openvino", "openvino/openvino_model.xml"),
    "ST ONNX int8": ("onnx", "onnx/model_int8.onnx"),
    "ST OpenVINO int8": ("openvino", "openvino/openvino_model_int8.xml"),
}


def texts(scale):
    rng = random.Random(1)
    short = sorted({entry["text"].strip() for entry in workloads.csv_rows("banking77/test.csv")})
    passages = list(workloads.abstracts().values())
    answers = sorted({answer for _, answer in workloads.faq_pairs()})
    mix = rng.sample(short, int(300 * scale)) + rng.sample(answers, int(60 * scale))
    rng.shuffle(mix)
    return {
        "short": rng.sample(short, int(1000 * scale)),
        "passages": rng.sample(passages, int(64 * scale)),
        "mix": mix,
    }


def export_for_peers(model, folder):
    """Run in the peers' environment. OpenVINO's int8 is calibrated on training texts."""
    import nncf
    import openvino
    import sentence_transformers as st
    import torch

    peer = st.SentenceTransformer(model, backend="onnx")
    peer.save(folder)
    kind = "avx512_vnni" if torch.cpu._is_vnni_supported() else "avx2"
    st.export_dynamic_quantized_onnx_model(peer, kind, folder, file_suffix="int8")
    st.SentenceTransformer(model, backend="openvino").save(folder)
    graph = openvino.Core().read_model(f"{folder}/openvino/openvino_model.xml")
    samples = [
        dict(peer.tokenizer(list(pair), padding=True, truncation=True, return_tensors="np"))
        for pair in workloads.faq_pairs()[:24]
    ]
    quantised = nncf.quantize(graph, nncf.Dataset(samples), model_type=nncf.ModelType.TRANSFORMER)
    openvino.save_model(quantised, f"{folder}/openvino/openvino_model_int8.xml")
    return {}


def load(name, model):
    if name.startswith("textcontrast"):
        import textcontrast as tc

        return tc.Encoder(model, precision=name.split()[1], device="cpu").encode
    from sentence_transformers import SentenceTransformer

    if name == "ST default":
        return SentenceTransformer(model, device="cpu").encode
    backend, file = PEERS[name]
    options = {"file_name": file} | ({"ov_config": {"INFERENCE_PRECISION_HINT": "f32"}} if "forced" in name else {})
    return SentenceTransformer(model, backend=backend, model_kwargs=options).encode


def measure(name, model, scale, vectors):
    import numpy as np

    encode, sets = load(name, model), texts(scale)
    encode(sets["mix"][:40])
    # The other back ends also get a smaller batch, which suits long texts on a CPU.
    settings = [{"batch_size": 32}, {"batch_size": 8}] if name in PEERS else [{}, {}]
    result = {kind: len(items) / min(timed(encode, items, **s) for s in settings) for kind, items in sets.items()}
    np.save(vectors, encode(sets["mix"][:100]))
    return result | {"query_ms": 1000 * statistics.median(timed(encode, text) for text in sets["short"][:150])}


def first_vector(name, model):
    load(name, model)("Where is my card?")
    return {}


def main():
    import numpy as np

    import textcontrast as tc

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=workloads.MINILM)
    parser.add_argument("--peers", metavar="PYTHON", help="an environment with ST's ONNX and OpenVINO back ends")
    parser.add_argument("--smaller", metavar="MODEL", help="a model from train --layers, to run in int8 as well")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the texts to use")
    parser.add_argument("--rounds", type=int, default=2, help="contestants take turns, and each keeps its best")
    flags = parser.parse_args()
    names = ["ST default", *(PEERS if flags.peers else ()), "textcontrast float32", "textcontrast int8"]
    names += ["textcontrast int8 smaller"] * bool(flags.smaller)
    tokenizer, sets = tc.Encoder(flags.model).tokenizer, texts(flags.scale)
    results = {name: [] for name in names}
    with tempfile.TemporaryDirectory() as folder:
        if flags.peers:
            run(export_for_peers, flags.peers, model=str(tokenizer.checkpoint.root), folder=folder)
        for name in names * flags.rounds:
            python, model = (flags.peers, folder) if name in PEERS else (sys.executable, flags.model)
            model = flags.smaller if name.endswith("smaller") else model
            results[name].append(
                run(measure, python, name=name, model=model, scale=flags.scale, vectors=f"{folder}/{name}.npy")
            )
        vectors = {name: np.load(f"{folder}/{name}.npy") for name in names}
    vectors = {name: v / np.linalg.norm(v, axis=1, keepdims=True) for name, v in vectors.items()}
    header("texts/s", *sets, "one query, ms", "mean cosine to ST", "lowest")
    best = {name: {kind: max(result[kind] for result in results[name]) for kind in sets} for name in names}
    for name in names:
        cosines = (vectors[name] * vectors["ST default"]).sum(1)
        query = min(result["query_ms"] for result in results[name])
        row(name, *best[name].values(), query, f"{cosines.mean():.5f}", f"{cosines.min():.5f}")
    peak = run(matmul_peak)["gflops"]
    per_text = {
        kind: forward_gflop(tokenizer.checkpoint.config, tokenizer(t).lengths) / len(t) for kind, t in sets.items()
    }
    shares = (f"{per_text[kind] * rate / peak:.0%}" for kind, rate in best["textcontrast float32"].items())
    row(f"float32's share of the {peak:.0f} GFLOP/s peak", *shares, "", "", "")

    header("new process to first vector", "seconds", "peak GB")
    for name in ("ST default", "textcontrast float32", "textcontrast int8"):
        result = min((run(first_vector, name=name, model=flags.model) for _ in range(2)), key=lambda r: r["wall"])
        row(name, result["wall"], result["peak_gb"])


if __name__ == "__main__":
    serve_if_worker(export_for_peers, measure, first_vector, matmul_peak)
    main()
