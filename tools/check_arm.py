"""The demo on an emulated Cortex-A72, held against this machine. It says nothing of speed.

    python tools/check_arm.py FOLDER

Needs Debian's apt and its keys, uv and qemu-user-static. FOLDER keeps an ARM Python for the next
run. Compiling under emulation takes about five minutes. Exits with 1 if the results differ, or a
hot kernel is not mostly vector instructions.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
PYTHON, CPU = "3.15", "cortex-a72"
HOT = """frontend.stft._analyse frontend.stft._synthesise frontend.gate._greatest_rise
frontend.spatial.dereverberation._dereverberate frontend.spatial.votes._vote
frontend.spatial.mixture.classify frontend.spatial.separation._learn
acoustic.network._run acoustic.layers.dense acoustic.transformer._attended""".split()
PRODUCT = r"\t(?:fn?mul|fml[as]|fn?madd|fn?msub|smull2?|smlal2?)\t"
TOLERANCES = {"azimuth_deg": 0.5, "confidence": 0.05, "start_s": 0.04, "end_s": 0.04}


def install(folder):
    """From Debian sid, at this system's mirror, without touching the system's own packages."""
    apt, run = folder / "apt", lambda *words: subprocess.check_output(words, text=True)
    for name in ("lists", "archives"):
        (apt / name / "partial").mkdir(parents=True, exist_ok=True)
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()[0]
    (apt / "sources.list").write_text(f"deb {mirror} sid main\n")
    (apt / "status").touch()
    settings = {
        "APT::Architecture": "arm64", "APT::Architectures::": "arm64", "Dir::State": apt,
        "Dir::State::status": apt / "status", "Dir::Cache": apt,
        "Dir::Etc::SourceList": apt / "sources.list", "Dir::Etc::SourceParts": "-",
    }  # fmt: skip
    get = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    run(*get, "update")
    run(*get, "install", "-d", "--no-install-recommends", f"python{PYTHON}", "libstdc++6")
    for package in (apt / "archives").glob("*.deb"):
        run("dpkg", "-x", package, folder / "root")
    if not (folder / "root/lib").exists():
        (folder / "root/lib").symlink_to("usr/lib")
    needs = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    run(
        "uv", "pip", "install", "-q", "--target", folder / "site", "--python-version", PYTHON,
        "--python-platform", "aarch64-manylinux_2_36", "--only-binary", ":all:", *needs,
    )  # fmt: skip


def demo_events():
    import msgspec

    import rtarray

    events = rtarray.transcribe(PROJECT / "rtarray/demo/two-talkers.flac", "linear6")
    return [msgspec.to_builtins(event) for event in events]


def products(name):
    """How many of a kernel's multiplications are on vectors, and how many on single numbers."""
    module, _, function = name.rpartition(".")
    kernel = getattr(importlib.import_module(f"rtarray.{module}"), function)
    code = kernel.inspect_asm(kernel.signatures[0])
    return len(re.findall(PRODUCT + "v", code)), len(re.findall(PRODUCT + "[sd]", code))


def emulated(folder):
    with tempfile.TemporaryDirectory() as cache:  # a cached kernel shows no instructions
        env = os.environ | {
            "PYTHONPATH": f"{PROJECT}:{folder / 'site'}", "NUMBA_CACHE_DIR": cache,
            "NUMBA_CPU_NAME": CPU, "NUMBA_CPU_FEATURES": "+neon", "OPENBLAS_NUM_THREADS": "1",
        }  # fmt: skip
        qemu = ["qemu-aarch64-static", "-cpu", CPU, "-L", folder / "root"]
        python = folder / f"root/usr/bin/python{PYTHON}"
        return json.loads(subprocess.check_output([*qemu, python, __file__], env=env))


def is_same(ours, theirs):
    """Rounding differs a little between the two."""
    return all(
        ours.get(key) == theirs.get(key) for key in ("type", "talker", "digits", "emitted_s")
    ) and all(
        abs(ours.get(key, 0) - theirs.get(key, 0)) <= most for key, most in TOLERANCES.items()
    )


def main(folder):
    if not (folder / "site").exists():
        install(folder)
    ours, (theirs, counts) = demo_events(), emulated(folder)
    same = sum(map(is_same, ours, theirs, strict=False))
    print(f"{len(ours)} events here and {len(theirs)} there, of which {same} are the same.")
    print("Finals there:", *(event["digits"] for event in theirs if event["type"] == "final"))
    for name, (vector, scalar) in counts.items():
        print(f"{name:48}{vector:5} vector and {scalar:3} scalar multiplications")
    return same == len(ours) == len(theirs) and all(v > 2 * s for v, s in counts.values())


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(not main(Path(sys.argv[1]).resolve()))
    elif os.uname().machine == "aarch64":
        print(json.dumps([demo_events(), {name: products(name) for name in HOT}]))
    else:
        sys.exit(__doc__)
