"""Times a published language model in Tenon, in transformers with peft, and in llama.cpp.

The tasks are a prompt of 256 tokens, the generation of 32 tokens, and a step of LoRA with rank 8 on
windows of 256 tokens. Each contender runs alone, in a process of its own, and its best run counts.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

Figures = dict[str, float]
HERE = Path(__file__).resolve().parent
TASKS = ("inference", "lora_attention", "lora_all")
RATES = ("prompt", "generate", "lora_attention", "lora_all")
GGUF_TYPES = {"bfloat16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}


def output_of(command: list[object], threads: int) -> str:
    environment = os.environ | {"TENON_NUM_THREADS": str(threads), "OMP_NUM_THREADS": str(threads)}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def time_side(command: list[object], dtype: str, arguments: argparse.Namespace) -> Figures:
    figures: Figures = {}
    for task in arguments.tasks:
        details = [arguments.model, arguments.text, dtype, task, arguments.device, arguments.windows]
        found = json.loads(output_of([*command, *details], arguments.threads))
        found[f"{task}_mib"] = found.pop("peak_mib")
        figures |= found
    return figures


def time_llama_cpp(kind: str, folder: Path, arguments: argparse.Namespace) -> Figures:
    source, threads = arguments.llama_cpp, arguments.threads
    whole, file = folder / "BF16.gguf", folder / f"{kind}.gguf"
    if not whole.exists():
        convert = [sys.executable, source / "convert_hf_to_gguf.py", arguments.model]
        output_of([*convert, "--outtype", "bf16", "--outfile", whole], threads)
    if not file.exists():
        output_of([source / "build/bin/llama-quantize", whole, file, kind], threads)
    sizes = ["-t", threads, "-r", 3, "-p", 256, "-n", 32]
    rows = json.loads(
        output_of([source / "build/bin/llama-bench", "-m", file, "-o", "json", *sizes], threads)
    )
    return {"prompt" if row["n_prompt"] else "generate": max(row["samples_ts"]) for row in rows}


def print_row(name: str, figures: Figures) -> None:
    cells = [f"{figures[key]:15.1f}" if key in figures else " " * 15 for key in RATES]
    peaks = [f"{task} {figures[f'{task}_mib']:.0f}" for task in TASKS if f"{task}_mib" in figures]
    print(f"{name:22}{''.join(cells)}   {', '.join(peaks)}", flush=True)


def print_ratios(ours: dict[str, Figures], peers: dict[str, Figures]) -> None:
    print("\nTenon's rate over the best peer's. Generation is compared in the same format, if llama.cpp ran.")
    for dtype, figures in ours.items():
        ratios = {}
        for key in RATES:
            alike = key == "generate" and f"llama.cpp {dtype}" in peers
            rivals = [peers[f"llama.cpp {dtype}"]] if alike else list(peers.values())
            if key in figures and any(key in rival for rival in rivals):
                ratios[key] = figures[key] / max(rival.get(key, 0) for rival in rivals)
        line = "".join(f"{ratios[key]:15.2f}" if key in ratios else " " * 15 for key in RATES)
        if "generate" in figures:
            share = figures["generate"] / figures["read_limit"]
            line += f"   generation at {share:.0%} of reading speed; weights {figures['weights_mib']:.0f} MiB"
        print(f"{'Tenon ' + dtype:22}{line}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help="the built tenon_bench_lm")
    parser.add_argument("--model", type=Path, required=True, help="a model's folder, or for ./run its name")
    parser.add_argument("--text", type=Path, default=HERE.parents[1] / "docs/training.md")
    parser.add_argument("--formats", nargs="+", choices=["float32", *GGUF_TYPES], default=list(GGUF_TYPES))
    parser.add_argument(
        "--peer-dtypes", nargs="*", choices=["float32", "bfloat16"], default=["float32", "bfloat16"]
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--llama-cpp", type=Path, help="llama.cpp's source, built in its folder 'build'")
    parser.add_argument(
        "--gguf", type=Path, help="a folder in which to keep this model's files for llama.cpp"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--windows", type=int, default=2, help="how many a step of LoRA trains on")
    arguments = parser.parse_args()
    if arguments.llama_cpp and arguments.device != "cpu":
        parser.error("llama.cpp is timed only on the CPU")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    print(f"{'tokens a second':22}{''.join(f'{key:>15}' for key in RATES)}   peak MiB")
    ours: dict[str, Figures] = {}
    peers: dict[str, Figures] = {}
    for dtype in arguments.formats:
        ours[dtype] = time_side([arguments.program], dtype, arguments)
        print_row(f"Tenon {dtype}", ours[dtype])
    for dtype in arguments.peer_dtypes if importlib.util.find_spec("peft") else []:
        name = f"transformers {dtype}"
        peers[name] = time_side([sys.executable, HERE / "pytorch_lm.py"], dtype, arguments)
        print_row(name, peers[name])
    with tempfile.TemporaryDirectory() as scratch:
        for dtype, kind in GGUF_TYPES.items() if arguments.llama_cpp else []:
            name = f"llama.cpp {dtype}"
            peers[name] = time_llama_cpp(kind, arguments.gguf or Path(scratch), arguments)
            print_row(name, peers[name])
    print_ratios(ours, peers)


if __name__ == "__main__":
    main()
